#pragma once

#include <cstdint>
#include <vector>

namespace onecopy::image {

// Pillow's bilinear filter along one axis: output i is the sum over k < taps of
// weights[i * taps + k] * input[first[i] + k]. Shrinking widens the filter, which antialiases.
// Unused taps have weight 0, and may lie past the end of the input.
struct Filter {
  Filter(int input_size, int output_size, bool reversed);

  [[nodiscard]] int size() const { return int(first.size()); }
  // The same weights in units of 1/65536, each output's adding up to 65535.
  [[nodiscard]] std::vector<uint16_t> fixed_weights() const;
  // The most that `first` differs within any aligned group of `outputs`.
  [[nodiscard]] int spread(int outputs) const;

  int taps = 0;
  std::vector<int> first;
  std::vector<float> weights;
};

}  // namespace onecopy::image
