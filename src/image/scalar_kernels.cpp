// This is the arithmetic of the kernels, written plainly.
#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "image/scalar.h"

namespace onecopy::image {
namespace {

// Returns the sum that `filter` makes for `output`, of the 8.8 fixed-point values that `input` gives.
template <typename Input>
uint32_t weighted(const Filter& filter, int output, Input input) {
  uint32_t sum = 0;
  for (int k = 0; k < filter.counts[output]; ++k) {
    sum += input(filter.first[output] + k) * filter.fixed_weights[output * filter.taps + k] >> 16;
  }
  return sum;
}

template <bool kRowsFirst>
void resize_plainly(const RowSource& rows, const Filter& x, const Filter& y, RowWriter& writer) {
  const View source = rows.whole();
  for (int row = 0; row < y.size(); ++row) {
    const Row out = writer.place(row);
    for (int column = 0; column < x.size(); ++column) {
      for (int channel = 0; channel < source.channels; ++channel) {
        const auto level = [&](int i, int j) {
          return uint32_t(source.row(j)[i * source.channels + channel]) << 8;
        };
        const auto across = [&](int j) { return weighted(x, column, [&](int i) { return level(i, j); }); };
        const auto down = [&](int i) { return weighted(y, row, [&](int j) { return level(i, j); }); };
        const uint32_t sum = kRowsFirst ? weighted(y, row, across) : weighted(x, column, down);
        writer.at(out, column, channel) = uint8_t((sum + rounding_bias(x, y)) >> 8);
      }
    }
    writer.write(row, out);
  }
}

using Colour = std::array<float, 3>;

Colour distorted(Colour rgb, const Distortion& by) {
  for (float& level : rgb) level = (level + by.brightness) * by.contrast_before;
  const auto [red, green, blue] = rgb;
  const float value = std::max({red, green, blue});
  const float spread = value - std::min({red, green, blue});
  float saturation = spread / (std::abs(value) + kTiny) * by.saturation;
  if (by.saturation > 1) saturation = std::min(saturation, 1.0F);
  // The hue is in sixths of a turn.
  const float lean = value == red ? green - blue : value == green ? blue - red : red - green;
  const float sector = value == red ? 0 : value == green ? 2 : 4;
  const float hue = lean / (spread + kTiny) + sector + by.hue / 60;
  for (size_t channel = 0; channel < 3; ++channel) {
    float turn = hue + float(17 - 2 * channel);
    turn -= 6 * float(int(turn * (1.0F / 6)));
    const float dip = std::clamp(std::min(turn, 4 - turn), 0.0F, 1.0F);
    rgb[channel] = (value - value * saturation * dip) * by.contrast_after;
  }
  return {rgb[by.order[0]], rgb[by.order[1]], rgb[by.order[2]]};
}

uint16_t to_float16(float value) {
  if (std::abs(value) < kSmallestFloat16) return 0;
  const auto bits = std::bit_cast<uint32_t>(std::min(std::abs(value), 65504.0F));
  const uint32_t rounded = (bits + 0xfff + (bits >> 13 & 1)) >> 13;
  return uint16_t((rounded - ((127 - 15) << 10)) | (value < 0 ? 0x8000 : 0));
}

void convert(const Row& levels, size_t count, const Format& format,
             const std::optional<Distortion>& distortion, const Row& out) {
  const auto depth = size_t(format.depth);
  for (size_t x = 0; x < count; ++x) {
    Colour rgb = {float(levels[0][x]), float(levels[1][x]), float(levels[2][x])};
    if (distortion) rgb = distorted(rgb, *distortion);
    for (int channel = 0; channel < 3; ++channel) {
      const float value = (rgb[format.source_of(channel)] - format.mean[channel]) * format.factor[channel];
      uint8_t* number = format.channels_last ? out[0] + (x * 3 + channel) * depth : out[channel] + x * depth;
      if (format.depth == Depth::kFloat32) {
        std::memcpy(number, &value, sizeof value);
      } else if (format.depth == Depth::kFloat16) {
        const uint16_t half = to_float16(value);
        std::memcpy(number, &half, sizeof half);
      } else {
        *number = uint8_t(std::clamp(value + 0.5F, 0.0F, 255.0F));
      }
    }
  }
}

void clear(uint8_t* out, size_t bytes) { std::memset(out, 0, bytes); }

}  // namespace

const Kernels& scalar_kernels() {
  static constexpr Kernels kScalar{"scalar",
                                   resize_plainly<true>,
                                   resize_plainly<false>,
                                   convert,
                                   clear,
                                   scalar::split,
                                   scalar::join,
                                   scalar::cubic_across,
                                   scalar::cubic_down,
                                   scalar::warp_bilinear,
                                   scalar::warp_bicubic,
                                   scalar::shift_hsv,
                                   scalar::shift_hue,
                                   scalar::to_grey,
                                   scalar::enhance,
                                   scalar::smooth,
                                   scalar::blend};
  return kScalar;
}

}  // namespace onecopy::image
