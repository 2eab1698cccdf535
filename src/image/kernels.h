// These loops over pixels exist once for each instruction set. All must give the scalar ones' very bytes.
//
// Pillow rounds to whole levels between its two passes, which moves a pixel by at most half a level.
// These keep 8 bits of fraction and err by far less than the other half, so they round to within one
// level of Pillow, and likewise of OpenCV.
#pragma once

#include <optional>
#include <span>

#include "image/filter.h"
#include "image/row_source.h"
#include "image/row_writer.h"
#include "image/warp_pixel.h"

namespace onecopy::image {

// With more taps, the errors of 16-bit fixed point would add up to too much.
inline constexpr int kMaxFixedTaps = 64;

// Returns what is added before the fraction is cut off: a half, and what each tap's product loses on average.
inline uint16_t rounding_bias(const Filter& x, const Filter& y) {
  return uint16_t(129 + (x.taps + y.taps) / 2);
}

// A cubic filters this many rows across at once.
inline constexpr int kCubicStrip = 4;

struct Kernels {
  using Resize = void(const RowSource& source, const Filter& x, const Filter& y, RowWriter& writer);

  const char* name;
  // It has two taps each way, along the rows first: there are fewer of them before than after.
  Resize* enlarge;
  // It goes down the columns first.
  Resize* shrink;
  // Converts `count` pixels in red, green and blue planes.
  void (*convert)(const Row& levels, size_t count, const Format& format,
                  const std::optional<Distortion>& distortion, const Row& out);
  // Zeroes past the cache, which is half again as quick for masks. Pixels gain nothing that way: their
  // stores overlap the arithmetic.
  void (*clear)(uint8_t* out, size_t bytes);

  // These convert from interleaved RGB to planes, and back.
  void (*split)(const uint8_t* rgb, size_t count, bool reversed, const Row& planes);
  void (*join)(const Row& planes, size_t count, uint8_t* rgb);

  // `strip` has, for each column, kCubicStrip pixels of 4 bytes. Writes that many rows of interleaved RGB,
  // `stride` apart, and one number past the end of each.
  void (*cubic_across)(const uint8_t* strip, const Filter& x, float* out, size_t stride);
  // Reads and writes whole vectors.
  void (*cubic_down)(std::span<const float* const> rows, const float* weights, size_t count, uint8_t* out);

  void (*warp_bilinear)(const WarpRow& row, size_t count, uint8_t* out);
  void (*warp_bicubic)(const WarpRow& row, size_t count, uint8_t* out);

  // These three read and write whole vectors. The last two are Pillow's.
  void (*shift_hsv)(const Row& planes, size_t count, const HsvShift& shift, const Row& out);
  void (*shift_hue)(const Row& planes, size_t count, uint8_t shift);
  void (*to_grey)(const Row& planes, size_t count, uint8_t* out);
  void (*enhance)(uint8_t* values, const uint8_t* base, size_t count, Enhancement by);
  // Applies Pillow's SMOOTH filter to interleaved RGB. It reads one pixel past both ends of each row.
  void (*smooth)(const uint8_t* middle, size_t stride, size_t count, uint8_t* out);
  // Each value becomes (weight * value + (256 - weight) * other + bias) / 256.
  void (*blend)(uint8_t* values, const uint8_t* others, size_t count, uint16_t weight, uint16_t bias);
};

// Returns the best kernels that this processor can run.
const Kernels& kernels();
const Kernels& scalar_kernels();

}  // namespace onecopy::image
