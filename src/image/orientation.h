#pragma once

#include "image/image.h"

namespace onecopy::image {

struct Orientation {
  int value = 1;             // 1 to 8
  bool is_disputed = false;  // whether Pillow, OpenCV or two of their releases may read another
};

// Reads a file's metadata; either part may be empty. As in Pillow, XMP counts only where EXIF has no such
// tag. `exif` may have "Exif" before it. An absent or unreadable orientation is 1. `is_seen_by_all` says that
// `exif` lies where, and as, every library looks for it.
Orientation orientation_of(Bytes exif, Bytes xmp, bool is_seen_by_all);

// Returns where a region of the upright image lies among the stored pixels.
Rect as_stored(Rect region, Size stored, int orientation);

// A reduced image's last column and row may stand for fewer pixels than the others. This is how many of the
// full image's pixels the upright one lacks at its left, and at its top.
Size lacking_at_start(Size stored, int orientation, int reduction);

void turn_upright(const View& stored, int orientation, Image& upright);

// Rows become columns.
void transpose(const View& source, const Surface& out);

}  // namespace onecopy::image
