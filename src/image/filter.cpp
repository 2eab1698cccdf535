#include "image/filter.h"

#include <algorithm>
#include <cmath>

namespace onecopy::image {
namespace {

// std::floor is a library call on the oldest x86-64.
int floor_of(double value) { return int(value) - (value < int(value) ? 1 : 0); }

}  // namespace

Filter::Filter(const Stretch& stretch, Range outputs, bool reversed, Interpolation interpolation)
    : shrinks(stretch.scale > 1), first(outputs.size()), counts(outputs.size()) {
  const bool is_pillows = interpolation == Interpolation::kPillow;
  const double support = is_pillows ? std::max(stretch.scale, 1.0) : 1.0;
  const auto [low, high] = stretch.inputs;

  // Where each output's centre lies, with input j's at j.
  std::vector<double> centres(size());
  used = {high, low};
  for (int i = 0; i < size(); ++i) {
    const int output = reversed ? outputs.end - 1 - i : outputs.begin + i;
    const double offset = (output + 0.5) * stretch.scale - 0.5;
    // OpenCV has only a float for it.
    centres[i] = std::clamp(stretch.origin + (is_pillows ? offset : float(offset)), low - support / 2,
                            high - 1 + support / 2);
    first[i] = std::max(floor_of(centres[i] - support) + 1, low);
    const int end = std::min(-floor_of(-centres[i] - support), high);
    counts[i] = end - first[i];
    taps = std::max(taps, counts[i]);
    used = {std::min(used.begin, first[i]), std::max(used.end, end)};
  }

  weights.resize(size_t(size()) * taps);
  fixed_weights.resize(weights.size());
  for (int i = 0; i < size(); ++i) {
    const double nearest = first[i] - centres[i];
    const auto height = [&](int k) { return support - std::abs(nearest + k); };
    double total = 0;
    for (int k = 0; k < counts[i]; ++k) total += height(k);
    const double share = 1 / total;
    // Rounding the running total keeps the errors from adding up.
    double running = 0.5;
    int given = 0;
    for (int k = 0; k < counts[i]; ++k) {
      const double weight = height(k) * share;
      running += weight * 65535;
      weights[size_t(i) * taps + k] = float(weight);
      fixed_weights[size_t(i) * taps + k] = uint16_t(int(running) - given);
      given = int(running);
    }
    first[i] -= used.begin;
  }
}

}  // namespace onecopy::image
