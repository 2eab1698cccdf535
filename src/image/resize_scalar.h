// The arithmetic of resizing, written plainly. The SIMD kernels must give these very bytes.
//
// Pillow rounds to whole levels between its two passes, which moves a pixel by at most half a
// level. Both methods here keep the fractions and err by far less than the other half, so they
// round to within one level of Pillow.
#pragma once

#include "image/filter.h"
#include "image/image.h"

namespace onecopy::image {

// Whether to use 16-bit fixed point, rows first. That needs few taps, for precision, and the
// sources of 8 neighbouring outputs within 16 bytes, for a byte shuffle. Stronger shrinking is done
// in floats, columns first, so that the costly pass along a row runs on few rows.
inline bool suits_fixed_point(const Filter& x, const Filter& y) {
  return x.taps <= 16 && y.taps <= 16 && x.spread(8) < 16;
}

// Added before the fraction is cut off: a half, and what each tap's product loses on average.
inline uint16_t rounding_bias(const Filter& x, const Filter& y) {
  return uint16_t(129 + (x.taps + y.taps) / 2);
}

void resize_scalar(const Image& source, const Filter& x, const Filter& y, Planes target);

}  // namespace onecopy::image
