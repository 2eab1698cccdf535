#pragma once

#include "image/image.h"

namespace onecopy::image {

// The orientation tag, 1 to 8, of EXIF data, with or without "Exif" before it. 1 if absent or unreadable.
int exif_orientation(Bytes tiff);

// Where a region of the upright image lies among the stored pixels.
Rect as_stored(Rect region, Size stored, int orientation);

void turn_upright(const View& stored, int orientation, Image& upright);

}  // namespace onecopy::image
