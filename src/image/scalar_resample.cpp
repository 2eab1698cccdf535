// These are the cubic and warp kernels as plain loops over pixel.h.
#include <algorithm>

#include "image/scalar.h"

namespace onecopy::image::scalar {

void cubic_across(const uint8_t* strip, const Filter& x, float* out, size_t stride) {
  constexpr size_t kLanes = size_t{kCubicStrip} * 4;
  for (int column = 0; column < x.size(); ++column) {
    for (size_t lane = 0; lane < kLanes; ++lane) {
      out[lane / 4 * stride + size_t(column) * 3 + lane % 4] = pixel::cubic_sum(
          x.counts[column], &x.cubic_weights[size_t(column) * x.taps], x.rounds_between_passes,
          [&](int k) { return strip[size_t(x.first[column] + k) * kLanes + lane]; });
    }
  }
}

void cubic_down(std::span<const float* const> rows, const float* weights, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; ++at)
    out[at] = pixel::float_level(int(rows.size()), weights, [&](int k) { return rows[k][at]; });
}

void warp_bilinear(const WarpRow& row, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) std::ranges::copy(pixel::warped_bilinear(row, i), out + 3 * i);
}

void warp_bicubic(const WarpRow& row, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) std::ranges::copy(pixel::warped_bicubic(row, i), out + 3 * i);
}

}  // namespace onecopy::image::scalar
