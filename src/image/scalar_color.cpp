// This is the arithmetic of the colour kernels, written plainly.
#include <algorithm>
#include <cmath>

#include "image/scalar.h"

namespace onecopy::image::scalar {
namespace {

// A channel falls short of the value by the chroma, times a trapezoid over the hue.
void store_hsv(const Row& planes, size_t at, int hue, int saturation, int value, const HueScale& scale) {
  const int chroma = value * saturation + (value * saturation * scale.extra >> 16);
  for (int channel = 0; channel < 3; ++channel) {
    const int turn = (hue + (5 - 2 * channel) * scale.sector) % (6 * scale.sector);
    const auto dip = uint32_t(std::clamp<int>(std::min(turn, 4 * scale.sector - turn), 0, scale.sector));
    planes[channel][at] = uint8_t(((value << 8) + scale.bias - (chroma * dip * scale.step >> 16)) >> 8);
  }
}

// OpenCV divides by multiplying with a rounded reciprocal of 12 fractional bits.
int scaled_quotient(int dividend, int divisor, float scale) {
  const auto reciprocal = int(std::lrint(scale * 4096 / float(std::max(divisor, 1))));
  return (dividend * reciprocal + 2048) >> 12;
}

// Returns trunc(255 * share), with no rounding of the product.
int times_255(float share) {
  const auto rounded = int(share * 255);
  return share * 256 - float(rounded) < share ? rounded - 1 : rounded;
}

}  // namespace

void split(const uint8_t* rgb, size_t count, bool reversed, const Row& planes) {
  for (size_t at = 0; at < count; ++at) {
    const uint8_t* pixel = rgb + (reversed ? count - 1 - at : at) * 3;
    for (size_t channel = 0; channel < 3; ++channel) planes[channel][at] = pixel[channel];
  }
}

void join(const Row& planes, size_t count, uint8_t* rgb) {
  for (size_t at = 0; at < count; ++at) {
    for (size_t channel = 0; channel < 3; ++channel) rgb[at * 3 + channel] = planes[channel][at];
  }
}

void shift_hsv(const Row& planes, size_t count, const HsvShift& shift, const Row& out) {
  const auto adjusted = [](int level, int gain, int offset) {
    return std::clamp(level * gain / HsvShift::kUnitGain + offset, 0, 255);
  };
  for (size_t at = 0; at < count; ++at) {
    const int red = planes[0][at];
    const int green = planes[1][at];
    const int blue = planes[2][at];
    const int value = std::max({red, green, blue});
    const int spread = value - std::min({red, green, blue});
    const int lean = value == red     ? green - blue
                     : value == green ? blue - red + 2 * spread
                                      : red - green + 4 * spread;
    const int hue = (scaled_quotient(lean, spread, 30) + 180 + shift.hue) % 180;
    const int saturation = scaled_quotient(spread, value, 255);
    store_hsv(out, at, hue, adjusted(saturation, shift.saturation_gain, shift.saturation_offset),
              adjusted(value, shift.value_gain, shift.value_offset), kOpenCvHues);
  }
}

// Pillow truncates a hue that it has in floats, so their rounding decides wherever it should be whole.
void shift_hue(const Row& planes, size_t count, uint8_t shift) {
  for (size_t at = 0; at < count; ++at) {
    const int red = planes[0][at];
    const int green = planes[1][at];
    const int blue = planes[2][at];
    const int value = std::max({red, green, blue});
    const int least = std::min({red, green, blue});
    const int primary = value == red ? 0 : value == green ? 2 : 4;
    const int next = value == red ? green : value == green ? blue : red;
    const int previous = value == red ? blue : value == green ? red : green;
    const auto spread = float(value - least);
    const float way = float(value - std::max(next, previous)) / std::max(spread, 1.0F);
    const float sectors = previous == least ? float(primary + 1) - way : float(primary - 1) + way;
    const float turn = sectors / 6 + (sectors < 0 ? 1.0F : 0.0F);
    const int hue = uint8_t(times_255(turn) + shift) * 6 % (6 * 255);
    store_hsv(planes, at, hue, times_255(spread / float(std::max(value, 1))), value, kPillowHues);
  }
}

void to_grey(const Row& planes, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; ++at)
    out[at] = uint8_t((planes[0][at] * 19595 + planes[1][at] * 38470 + planes[2][at] * 7471 + 0x8000) >> 16);
}

void enhance(uint8_t* values, const uint8_t* base, size_t count, float factor) {
  for (size_t at = 0; at < count; ++at)
    values[at] = uint8_t(std::clamp(int(float(base[at]) + factor * float(values[at] - base[at])), 0, 255));
}

void smooth(const uint8_t* middle, size_t stride, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; ++at) {
    int sum = 4 * middle[at];
    for (const uint8_t* value : {middle + at - stride, middle + at, middle + at + stride})
      sum += value[-3] + value[0] + value[3];
    out[at] = uint8_t((sum + 6) / 13);
  }
}

void blend(uint8_t* values, const uint8_t* others, size_t count, uint16_t weight, uint16_t bias) {
  for (size_t at = 0; at < count; ++at)
    values[at] = uint8_t((weight * values[at] + (256 - weight) * others[at] + bias) >> 8);
}

}  // namespace onecopy::image::scalar
