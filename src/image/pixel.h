// This is the arithmetic of one pixel, written once. The scalar kernels loop over it, each thread of the GPU
// calls it, and the vector kernels must give its very bytes.
//
// NVRTC compiles this file and what it includes. So it is C++17, and uses only as much of the standard
// library as render/cuda/standard.h has.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>

#include "image/format.h"

namespace onecopy::image {

// This keeps the hue and saturation of black and grey finite. It is OpenCV's.
constexpr float kTiny = 0x1p-23F;
// Anything smaller becomes 0 as float16, as instruction sets differ on subnormal numbers.
constexpr float kSmallestFloat16 = 0x1p-14F;
// This is Pillow's precision, so that what it rounds between its passes is rounded alike.
constexpr int kCubicBits = 22;
constexpr int kCubicUnit = 1 << kCubicBits;

// These factors lead from 8-bit HSV back to RGB, in 8.8 fixed point. A turn of the hue has six sectors.
struct HueScale {
  uint16_t sector;
  uint16_t step;   // 65535 / sector
  uint16_t extra;  // in 65536ths: what takes value * saturation to 8.8, and makes up for the step's remainder
  uint16_t bias;   // OpenCV truncates, and Pillow rounds
};
constexpr HueScale kOpenCvHues{30, 2184, 273, 0};
constexpr HueScale kPillowHues{255, 257, 258, 127};

// As in Pillow's blend, a value becomes trunc(base + factor * (value - base) + bias), clipped.
struct Enhancement {
  float factor;  // 1 changes nothing
  float bias;
};
constexpr Enhancement enhancement_by(float factor, bool rounds) { return {factor, rounds ? 0.5F : 0}; }

}  // namespace onecopy::image

namespace onecopy::image::pixel {

using Colour = std::array<float, 3>;

inline uint8_t clipped(int level) { return uint8_t(std::clamp(level, 0, 255)); }

// A GPU keeps an array in registers only if every index is a constant.
template <typename Value>
Value channel_of(const std::array<Value, 3>& values, int channel) {
  return channel == 0 ? values[0] : channel == 1 ? values[1] : values[2];
}

template <typename Value>
std::array<Value, 3> reordered(const std::array<Value, 3>& values, const std::array<int, 3>& from) {
  return {channel_of(values, from[0]), channel_of(values, from[1]), channel_of(values, from[2])};
}

// Resizes. Each function sums one output's `count` taps, and `input(k)` gives the value under tap k.

// The inputs and the result are in 8.8 fixed point.
template <typename Input>
uint32_t linear_sum(int count, const uint16_t* weights, Input input) {
  uint32_t sum = 0;
  for (int k = 0; k < count; ++k) sum += input(k) * weights[k] >> 16;
  return sum;
}

// This is both passes. `level(i, j)` is the pixel value under tap i of the first pass and j of the second.
template <typename Level>
uint8_t linear_level(int first_count, const uint16_t* first_weights, int second_count,
                     const uint16_t* second_weights, uint16_t bias, Level level) {
  const uint32_t sum = linear_sum(second_count, second_weights, [&](int j) {
    return linear_sum(first_count, first_weights, [&](int i) { return uint32_t(level(i, j)) << 8; });
  });
  return uint8_t((sum + bias) >> 8);
}

inline float with_tap(float sum, float value, float weight) { return sum + value * weight; }

// This is the second pass of a resize in floats.
template <typename Input>
uint8_t float_level(int count, const float* weights, Input input) {
  float sum = 0.5F;
  for (int k = 0; k < count; ++k) sum = with_tap(sum, input(k), weights[k]);
  return clipped(int(sum));
}

// This is a cubic's first pass.
template <typename Input>
float cubic_sum(int count, const int32_t* weights, bool rounds, Input input) {
  int sum = 0;
  for (int k = 0; k < count; ++k) sum += input(k) * weights[k];
  return rounds ? float(clipped((sum + kCubicUnit / 2) >> kCubicBits)) : float(sum) / kCubicUnit;
}

// Colours.

// A channel falls short of the value by the chroma, times a trapezoid over the hue.
inline Rgb from_hsv(int hue, int saturation, int value, HueScale scale) {
  const int chroma = value * saturation + (value * saturation * scale.extra >> 16);
  const auto level = [&](int channel) {
    const int turn = (hue + (5 - 2 * channel) * scale.sector) % (6 * scale.sector);
    const auto dip = uint32_t(std::clamp<int>(std::min(turn, 4 * scale.sector - turn), 0, scale.sector));
    return uint8_t(((value << 8) + scale.bias - (chroma * dip * scale.step >> 16)) >> 8);
  };
  return {level(0), level(1), level(2)};
}

// OpenCV divides by multiplying with a rounded reciprocal of 12 fractional bits.
inline int scaled_quotient(int dividend, int divisor, float scale) {
  const auto reciprocal = int(std::lrint(scale * 4096 / float(std::max(divisor, 1))));
  return (dividend * reciprocal + 2048) >> 12;
}

inline Rgb shifted(Rgb rgb, const HsvShift& shift) {
  const auto adjusted = [](int level, int gain, int offset) {
    return clipped(level * gain / HsvShift::kUnitGain + offset);
  };
  const int red = rgb[0];
  const int green = rgb[1];
  const int blue = rgb[2];
  const int value = std::max(red, std::max(green, blue));
  const int spread = value - std::min(red, std::min(green, blue));
  const int lean = value == red     ? green - blue
                   : value == green ? blue - red + 2 * spread
                                    : red - green + 4 * spread;
  const int hue = (scaled_quotient(lean, spread, 30) + 180 + shift.hue) % 180;
  const int saturation = scaled_quotient(spread, value, 255);
  return from_hsv(hue, adjusted(saturation, shift.saturation_gain, shift.saturation_offset),
                  adjusted(value, shift.value_gain, shift.value_offset), kOpenCvHues);
}

// Returns trunc(255 * share), with no rounding of the product.
inline int times_255(float share) {
  const auto rounded = int(share * 255);
  return share * 256 - float(rounded) < share ? rounded - 1 : rounded;
}

// Pillow truncates a hue that it has in floats, so their rounding decides wherever it should be whole.
inline Rgb with_hue_shifted(Rgb rgb, uint8_t shift) {
  const int red = rgb[0];
  const int green = rgb[1];
  const int blue = rgb[2];
  const int value = std::max(red, std::max(green, blue));
  const int least = std::min(red, std::min(green, blue));
  const int primary = value == red ? 0 : value == green ? 2 : 4;
  const int next = value == red ? green : value == green ? blue : red;
  const int previous = value == red ? blue : value == green ? red : green;
  const auto spread = float(value - least);
  const float way = float(value - std::max(next, previous)) / std::max(spread, 1.0F);
  const float sectors = previous == least ? float(primary + 1) - way : float(primary - 1) + way;
  const float turn = sectors / 6 + (sectors < 0 ? 1.0F : 0.0F);
  const int hue = uint8_t(times_255(turn) + shift) * 6 % (6 * 255);
  return from_hsv(hue, times_255(spread / float(std::max(value, 1))), value, kPillowHues);
}

inline uint8_t grey_of(Rgb rgb) {
  return uint8_t((rgb[0] * 19595 + rgb[1] * 38470 + rgb[2] * 7471 + 0x8000) >> 16);
}

inline uint8_t enhanced(uint8_t value, uint8_t base, Enhancement by) {
  return clipped(int(float(base) + by.factor * float(value - base) + by.bias));
}

// `middle` is a value of interleaved RGB, with a pixel on every side.
inline uint8_t smoothed(const uint8_t* middle, size_t stride) {
  const auto three = [](const uint8_t* value) { return value[-3] + value[0] + value[3]; };
  return uint8_t((4 * *middle + three(middle - stride) + three(middle) + three(middle + stride) + 6) / 13);
}

inline uint8_t blended(uint8_t value, uint8_t other, uint16_t weight, uint16_t bias) {
  return uint8_t((weight * value + (256 - weight) * other + bias) >> 8);
}

inline uint8_t mean_level(uint64_t sum, uint64_t count) {
  return count == 0 ? 0 : uint8_t((sum + count / 2) / count);
}

// Writes Pillow's table for one channel, given how many of the image's `pixels` have each of the 256 values.
inline void table_by_histogram(const uint32_t* counts, uint64_t pixels, bool equalizes, uint8_t* table) {
  int low = 0;
  int high = 255;
  while (low < high && counts[low] == 0) ++low;
  while (low < high && counts[high] == 0) --high;
  for (int level = 0; level < 256; ++level) table[level] = uint8_t(level);
  if (low == high) return;
  if (!equalizes) {
    const double scale = 255.0 / (high - low);
    for (int level = low; level <= high; ++level) table[level] = clipped(int(level * scale - low * scale));
    return;
  }
  const uint64_t step = (pixels - counts[high]) / 255;
  if (step == 0) return;
  uint64_t below = step / 2;
  for (int level = 0; level < 256; below += counts[level++])
    table[level] = uint8_t(std::min<uint64_t>(below / step, 255));
}

inline Colour distorted(Colour rgb, const Distortion& by) {
  const float red = (rgb[0] + by.brightness) * by.contrast_before;
  const float green = (rgb[1] + by.brightness) * by.contrast_before;
  const float blue = (rgb[2] + by.brightness) * by.contrast_before;
  const float value = std::max(std::max(red, green), blue);
  const float spread = value - std::min(std::min(red, green), blue);
  float saturation = spread / (std::abs(value) + kTiny) * by.saturation;
  if (by.saturation > 1) saturation = std::min(saturation, 1.0F);
  // The hue is in sixths of a turn.
  const float lean = value == red ? green - blue : value == green ? blue - red : red - green;
  const float sector = value == red ? 0 : value == green ? 2 : 4;
  const float hue = lean / (spread + kTiny) + sector + by.hue / 60;
  const auto level = [&](int channel) {
    float turn = hue + float(17 - 2 * channel);
    turn -= 6 * float(int(turn * (1.0F / 6)));
    const float dip = std::clamp(std::min(turn, 4 - turn), 0.0F, 1.0F);
    return (value - value * saturation * dip) * by.contrast_after;
  };
  return reordered(Colour{level(0), level(1), level(2)}, by.order);
}

// The batch's format.

inline uint16_t to_float16(float value) {
  if (std::abs(value) < kSmallestFloat16) return 0;
  const auto bits = std::bit_cast<uint32_t>(std::min(std::abs(value), 65504.0F));
  const uint32_t rounded = (bits + 0xfff + (bits >> 13 & 1)) >> 13;
  return uint16_t((rounded - ((127 - 15) << 10)) | (value < 0 ? 0x8000 : 0));
}

// This holds the bits of a pixel's three numbers, in the format's depth and its order of channels.
using Numbers = std::array<uint32_t, 3>;

// `distortion` may be null.
inline Numbers converted(Rgb levels, const Format& format, const Distortion* distortion) {
  Colour rgb{float(levels[0]), float(levels[1]), float(levels[2])};
  if (distortion != nullptr) rgb = distorted(rgb, *distortion);
  const auto number = [&](int channel) -> uint32_t {
    const float value =
        (channel_of(rgb, format.source_of(channel)) - format.mean[channel]) * format.factor[channel];
    if (format.depth == Depth::kFloat32) return std::bit_cast<uint32_t>(value);
    if (format.depth == Depth::kFloat16) return to_float16(value);
    return uint8_t(std::clamp(value + 0.5F, 0.0F, 255.0F));
  };
  return {number(0), number(1), number(2)};
}

}  // namespace onecopy::image::pixel
