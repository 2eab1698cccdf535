// These are the colour kernels as plain loops over pixel.h.
#include "image/scalar.h"

namespace onecopy::image::scalar {
namespace {

Rgb rgb_at(const Row& planes, size_t at) { return {planes[0][at], planes[1][at], planes[2][at]}; }

void store_at(const Row& planes, size_t at, Rgb rgb) {
  for (size_t channel = 0; channel < 3; ++channel) planes[channel][at] = rgb[channel];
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
  for (size_t at = 0; at < count; ++at) store_at(out, at, pixel::shifted(rgb_at(planes, at), shift));
}

void shift_hue(const Row& planes, size_t count, uint8_t shift) {
  for (size_t at = 0; at < count; ++at)
    store_at(planes, at, pixel::with_hue_shifted(rgb_at(planes, at), shift));
}

void to_grey(const Row& planes, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; ++at) out[at] = pixel::grey_of(rgb_at(planes, at));
}

void enhance(uint8_t* values, const uint8_t* base, size_t count, Enhancement by) {
  for (size_t at = 0; at < count; ++at) values[at] = pixel::enhanced(values[at], base[at], by);
}

void smooth(const uint8_t* middle, size_t stride, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; ++at) out[at] = pixel::smoothed(middle + at, stride);
}

void blend(uint8_t* values, const uint8_t* others, size_t count, uint16_t weight, uint16_t bias) {
  for (size_t at = 0; at < count; ++at) values[at] = pixel::blended(values[at], others[at], weight, bias);
}

}  // namespace onecopy::image::scalar
