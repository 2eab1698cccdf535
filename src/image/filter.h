#pragma once

#include <cstdint>
#include <vector>

#include "image/image.h"

namespace onecopy::image {

// Both are bilinear. Pillow's filter widens when it shrinks, which antialiases; OpenCV's has two taps.
enum class Interpolation : uint8_t { kPillow, kOpenCv };

// A resize along one axis: output i covers the inputs from origin + i * scale to where the next starts.
struct Stretch {
  double origin;
  double scale;
  Range inputs;  // no tap leaves them

  static Stretch of(int input_size, int output_size) {
    return {0, double(input_size) / output_size, {0, input_size}};
  }
};

// The weights of some of a stretch's outputs. The i-th is the sum over k < taps of
// weights[i * taps + k] * input[used.begin + first[i] + k].
// Taps from counts[i] on have weight 0, and may lie past the end of `used`.
struct Filter {
  Filter(const Stretch& stretch, Range outputs, bool reversed, Interpolation interpolation);

  [[nodiscard]] int size() const { return int(first.size()); }

  bool shrinks;
  int taps = 2;
  Range used;
  std::vector<int> first;
  std::vector<int> counts;
  std::vector<float> weights;
  std::vector<uint16_t> fixed_weights;  // in units of 1/65536, each output's adding up to 65535
};

}  // namespace onecopy::image
