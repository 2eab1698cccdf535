#pragma once

#include "image/image.h"

namespace onecopy::image {

// Returns the orientation, 1 to 8, from a file's metadata; either part may be empty. As in Pillow, XMP counts
// only where EXIF has no such tag. `exif` may have "Exif" before it. An absent or unreadable one is 1.
int orientation_of(Bytes exif, Bytes xmp);

// Returns where a region of the upright image lies among the stored pixels.
Rect as_stored(Rect region, Size stored, int orientation);

// A reduced image's last column and row may stand for fewer pixels than the others. This is how many of the
// full image's pixels the upright one lacks at its left, and at its top.
Size lacking_at_start(Size stored, int orientation, int reduction);

void turn_upright(const View& stored, int orientation, Image& upright);

// Rows become columns.
void transpose(const View& source, const Surface& out);

}  // namespace onecopy::image
