// The loops over pixels, once for each instruction set. All must give the scalar ones' very bytes.
//
// Pillow rounds to whole levels between its two passes, which moves a pixel by at most half a level.
// These keep 8 bits of fraction and err by far less than the other half, so they round to within one
// level of Pillow, and likewise of OpenCV.
#pragma once

#include <optional>

#include "image/filter.h"
#include "image/row_writer.h"

namespace onecopy::image {

// With more, the errors of 16-bit fixed point would add up to too much.
inline constexpr int kMaxFixedTaps = 64;

// Added before the fraction is cut off: a half, and what each tap's product loses on average.
inline uint16_t rounding_bias(const Filter& x, const Filter& y) {
  return uint16_t(129 + (x.taps + y.taps) / 2);
}

// Keeps the hue and saturation of black and grey finite. It is OpenCV's.
inline constexpr float kTiny = 0x1p-23F;
// Anything smaller becomes 0 as float16, as instruction sets differ on subnormal numbers.
inline constexpr float kSmallestFloat16 = 0x1p-14F;

struct Kernels {
  using Resize = void(const View& source, const Filter& x, const Filter& y, RowWriter& writer);

  const char* name;
  // Two taps each way, along the rows first: there are fewer of them before than after.
  Resize* enlarge;
  // Down the columns first.
  Resize* shrink;
  // From `count` pixels in red, green and blue planes.
  void (*convert)(const Row& levels, size_t count, const Format& format,
                  const std::optional<Distortion>& distortion, const Row& out);
  // Zeroes past the cache, which is half again as quick for masks. Pixels gain nothing that way: their
  // stores overlap the arithmetic.
  void (*clear)(uint8_t* out, size_t bytes);
};

// The best that this processor can run.
const Kernels& kernels();
const Kernels& scalar_kernels();

}  // namespace onecopy::image
