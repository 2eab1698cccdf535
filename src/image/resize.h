#pragma once

#include "image/image.h"

namespace onecopy::image {

// Resizes `source` to `size`, mirrored if `flip`, into the top left of `target`, and fills the rest
// of `target` with zeros. Every pixel is within one level of Pillow's bilinear resize, and is the
// same on every instruction set.
void resize_into(const Image& source, Size size, bool flip, Planes target);

// The instruction set in use, such as "AVX2".
const char* simd_level();

}  // namespace onecopy::image
