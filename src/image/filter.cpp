#include "image/filter.h"

#include <algorithm>
#include <cmath>

namespace onecopy::image {

Filter::Filter(int input_size, int output_size, bool reversed) : first(output_size) {
  const double scale = double(input_size) / output_size;
  const double support = std::max(scale, 1.0);
  const auto centre = [&](int i) { return ((reversed ? output_size - 1 - i : i) + 0.5) * scale; };
  const auto weight = [&](int i, int at) {
    return std::max(0.0, 1 - std::abs(at + 0.5 - centre(i)) / support);
  };

  std::vector<int> counts(output_size);
  for (int i = 0; i < output_size; ++i) {
    int start = int(std::max(centre(i) - support + 0.5, 0.0));
    int end = int(std::min(centre(i) + support + 0.5, double(input_size)));
    while (end - start > 1 && weight(i, start) == 0) ++start;
    while (end - start > 1 && weight(i, end - 1) == 0) --end;
    first[i] = start;
    counts[i] = end - start;
    taps = std::max(taps, counts[i]);
  }
  weights.resize(size_t(output_size) * taps);
  for (int i = 0; i < output_size; ++i) {
    double total = 0;
    for (int k = 0; k < counts[i]; ++k) total += weight(i, first[i] + k);
    for (int k = 0; k < counts[i]; ++k)
      weights[size_t(i) * taps + k] = float(weight(i, first[i] + k) / total);
  }
}

std::vector<uint16_t> Filter::fixed_weights() const {
  std::vector<uint16_t> fixed(weights.size());
  for (size_t start = 0; start < weights.size(); start += taps) {
    // Rounding the running total keeps the errors from adding up.
    double total = 0.5;
    int given = 0;
    for (size_t at = start; at < start + taps; ++at) {
      total += weights[at] * 65535.0;
      fixed[at] = uint16_t(int(total) - given);
      given = int(total);
    }
  }
  return fixed;
}

int Filter::spread(int outputs) const {
  int most = 0;
  for (int start = 0; start < size(); start += outputs) {
    const auto [low, high] =
        std::minmax_element(&first[start], first.data() + std::min(start + outputs, size()));
    most = std::max(most, *high - *low);
  }
  return most;
}

}  // namespace onecopy::image
