#include "image/resize_scalar.h"

#include <algorithm>

namespace onecopy::image {
namespace {

int source_at(const Filter& filter, int output, int tap, int input_size) {
  return std::min(filter.first[output] + tap, input_size - 1);
}

void resize_fixed(const Image& source, const Filter& x, const Filter& y, Planes target, int plane) {
  const std::vector<uint16_t> x_weights = x.fixed_weights();
  const std::vector<uint16_t> y_weights = y.fixed_weights();
  for (int row = 0; row < y.size(); ++row) {
    for (int column = 0; column < x.size(); ++column) {
      uint32_t sum = rounding_bias(x, y);
      for (int j = 0; j < y.taps; ++j) {
        const uint8_t* pixels = source.row(source_at(y, row, j, source.size().height)) + plane;
        uint32_t across = 0;
        for (int k = 0; k < x.taps; ++k) {
          const uint32_t pixel = pixels[size_t(source_at(x, column, k, source.size().width)) * 3];
          across += pixel * x_weights[column * x.taps + k] >> 8;
        }
        sum += across * y_weights[row * y.taps + j] >> 16;
      }
      target.row(plane, row)[column] = uint8_t(sum >> 8);
    }
  }
}

void resize_float(const Image& source, const Filter& x, const Filter& y, Planes target, int plane) {
  std::vector<float> down(source.size().width);
  for (int row = 0; row < y.size(); ++row) {
    std::ranges::fill(down, 0.0F);
    for (int j = 0; j < y.taps; ++j) {
      const uint8_t* pixels = source.row(source_at(y, row, j, source.size().height)) + plane;
      for (size_t i = 0; i < down.size(); ++i) down[i] += float(pixels[i * 3]) * y.weights[row * y.taps + j];
    }
    for (int column = 0; column < x.size(); ++column) {
      float sum = 0.5F;
      for (int k = 0; k < x.taps; ++k) {
        sum += down[source_at(x, column, k, source.size().width)] * x.weights[column * x.taps + k];
      }
      target.row(plane, row)[column] = uint8_t(std::min(int(sum), 255));
    }
  }
}

}  // namespace

void resize_scalar(const Image& source, const Filter& x, const Filter& y, Planes target) {
  const auto resize = suits_fixed_point(x, y) ? resize_fixed : resize_float;
  for (int plane = 0; plane < 3; ++plane) resize(source, x, y, target, plane);
}

}  // namespace onecopy::image
