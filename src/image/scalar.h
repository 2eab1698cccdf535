// These are the plain forms of some kernels, which kernels.h describes. The vector forms finish a row with
// them.
#pragma once

#include "image/kernels.h"

namespace onecopy::image::scalar {

void split(const uint8_t* rgb, size_t count, bool reversed, const Row& planes);
void join(const Row& planes, size_t count, uint8_t* rgb);
void shift_hsv(const Row& planes, size_t count, const HsvShift& shift, const Row& out);
void shift_hue(const Row& planes, size_t count, uint8_t shift);
void to_grey(const Row& planes, size_t count, uint8_t* out);
void enhance(uint8_t* values, const uint8_t* base, size_t count, Enhancement by);
void smooth(const uint8_t* middle, size_t stride, size_t count, uint8_t* out);
void blend(uint8_t* values, const uint8_t* others, size_t count, uint16_t weight, uint16_t bias);

void cubic_across(const uint8_t* strip, const Filter& x, float* out, size_t stride);
void cubic_down(std::span<const float* const> rows, const float* weights, size_t count, uint8_t* out);
void warp_bilinear(const WarpRow& row, size_t count, uint8_t* out);
void warp_bicubic(const WarpRow& row, size_t count, uint8_t* out);

}  // namespace onecopy::image::scalar
