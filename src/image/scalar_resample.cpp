// This is the arithmetic of the cubic and warp kernels, written plainly.
#include <algorithm>

#include "image/scalar.h"

namespace onecopy::image::scalar {
namespace {

int level_of(float value) { return std::clamp(int(value), 0, 255); }

// This holds the pixel at the top left of an output's place in the source, and how far past it that place is.
struct Place {
  const uint8_t* pixel;
  std::array<float, 2> fractions;
};

Place place_of(const WarpRow& row, size_t output) {
  const auto along = [&](size_t axis) { return row.start[axis] + row.step[axis] * float(output); };
  Place place{row.source.data, {}};
  for (size_t axis = 0; axis < 2; ++axis) {
    const int length = axis == 0 ? row.source.size.width : row.source.size.height;
    float at = row.is_projective ? along(axis) / along(2) : along(axis);
    at = std::min(at > 1 ? at : 1, float(length - 3));
    place.pixel += size_t(at) * (axis == 0 ? 3 : row.source.stride);
    place.fractions[axis] = at - float(int(at));
  }
  return place;
}

std::array<float, 4> cubic_weights(float t, float a) {
  const float u = 1 - t;
  const float before = a * t * u * u;
  const float after = a * u * t * t;
  const float first = ((a + 2) * t - (a + 3)) * t * t + 1;
  return {before, first, 1 - before - first - after, after};
}

}  // namespace

void cubic_across(const uint8_t* strip, const Filter& x, float* out, size_t stride) {
  for (int column = 0; column < x.size(); ++column) {
    for (size_t lane = 0; lane < size_t{kCubicStrip} * 4; ++lane) {
      int sum = 0;
      for (int k = 0; k < x.counts[column]; ++k)
        sum += strip[size_t(x.first[column] + k) * kCubicStrip * 4 + lane] *
               x.cubic_weights[size_t(column) * x.taps + k];
      out[lane / 4 * stride + size_t(column) * 3 + lane % 4] =
          x.rounds_between_passes ? float(std::clamp((sum + kCubicUnit / 2) >> kCubicBits, 0, 255))
                                  : float(sum) / kCubicUnit;
    }
  }
}

void cubic_down(std::span<const float* const> rows, const float* weights, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; ++at) {
    float sum = 0.5F;
    for (size_t k = 0; k < rows.size(); ++k) sum += rows[k][at] * weights[k];
    out[at] = uint8_t(level_of(sum));
  }
}

void warp_bilinear(const WarpRow& row, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) {
    const auto [pixel, fractions] = place_of(row, i);
    const auto right = uint32_t(fractions[0] * 65536);
    const auto below = uint32_t(fractions[1] * 65536);
    const uint32_t both = right * below >> 16;
    const uint32_t neither = std::max(65535 - int(right + below - both), 0);
    for (size_t channel = 0; channel < 3; ++channel) {
      const auto tap = [&, top = pixel](size_t offset, uint32_t weight) {
        return (uint32_t(top[offset + channel]) << 8) * weight >> 16;
      };
      const uint32_t sum = tap(0, neither) + tap(3, right - both) + tap(row.source.stride, below - both) +
                           tap(row.source.stride + 3, both);
      *out++ = uint8_t((sum + warp_bias(row)) >> 8);
    }
  }
}

void warp_bicubic(const WarpRow& row, size_t count, uint8_t* out) {
  for (size_t i = 0; i < count; ++i) {
    const auto [pixel, fractions] = place_of(row, i);
    const auto across = cubic_weights(fractions[0], row.cubic_a);
    const auto down = cubic_weights(fractions[1], row.cubic_a);
    for (size_t channel = 0; channel < 3; ++channel) {
      float sum = cubic_bias(row);
      for (size_t j = 0; j < 4; ++j) {
        const uint8_t* taps = pixel - row.source.stride - 3 + j * row.source.stride + channel;
        float line = 0;
        for (size_t k = 0; k < 4; ++k) line += float(taps[3 * k]) * across[k];
        sum += line * down[j];
      }
      *out++ = uint8_t(level_of(sum));
    }
  }
}

}  // namespace onecopy::image::scalar
