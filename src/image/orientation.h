#pragma once

#include "image/image.h"

namespace onecopy::image {

// The orientation tag, 1 to 8, of EXIF data from its TIFF header on. 1 if absent or unreadable.
int exif_orientation(Bytes tiff);

inline Size upright_size(Size stored, int orientation) {
  return orientation >= 5 ? Size{stored.height, stored.width} : stored;
}

void turn_upright(const Image& stored, int orientation, Image& upright);

}  // namespace onecopy::image
