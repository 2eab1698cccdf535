#include "image/filter.h"

#include <algorithm>
#include <cmath>

namespace onecopy::image {
namespace {

// std::floor is a library call on the oldest x86-64.
int floor_of(double value) { return int(value) - (value < int(value) ? 1 : 0); }

// Of the taps that would lie past an end, Pillow drops the weights, and OpenCV gives them to the last pixel.
void weigh_cubic(Filter& filter, int output, double centre, double support, bool is_pillows,
                 std::vector<double>& weights) {
  const int count = filter.counts[output];
  weights.assign(count, 0);
  double total = 0;
  for (int input = floor_of(centre - support) + 1; input < centre + support; ++input) {
    const int k = input - filter.first[output];
    if (is_pillows && (k < 0 || k >= count)) continue;
    const double weight = cubic(std::abs(input - centre) * 2 / support, is_pillows ? -0.5 : -0.75);
    weights[std::clamp(k, 0, count - 1)] += weight;
    total += weight;
  }
  for (int k = 0; k < count; ++k) {
    const double weight = weights[k] / total;
    filter.weights[size_t(output) * filter.taps + k] = float(weight);
    filter.cubic_weights[size_t(output) * filter.taps + k] =
        int32_t(weight * kCubicUnit + (weight < 0 ? -0.5 : 0.5));
  }
}

void weigh_linear(Filter& filter, int output, double centre, double support) {
  const double nearest = filter.first[output] - centre;
  const auto height = [&](int k) { return support - std::abs(nearest + k); };
  double total = 0;
  for (int k = 0; k < filter.counts[output]; ++k) total += height(k);
  const double share = 1 / total;
  // Rounding the running total keeps the errors from adding up.
  double running = 0.5;
  int given = 0;
  for (int k = 0; k < filter.counts[output]; ++k) {
    const double weight = height(k) * share;
    running += weight * 65535;
    filter.weights[size_t(output) * filter.taps + k] = float(weight);
    filter.fixed_weights[size_t(output) * filter.taps + k] = uint16_t(int(running) - given);
    given = int(running);
  }
}

}  // namespace

Filter::Filter(const Stretch& stretch, Range outputs, bool reversed, Interpolation interpolation,
               Resample resample)
    : shrinks(stretch.scale > 1),
      is_cubic(resample == Resample::kBicubic),
      rounds_between_passes(interpolation == Interpolation::kPillow),
      first(outputs.size()),
      counts(outputs.size()) {
  const bool is_pillows = interpolation == Interpolation::kPillow;
  const double unit = is_pillows ? std::max(stretch.scale, 1.0) : 1.0;
  const double support = is_cubic ? 2 * unit : unit;
  const auto [low, high] = stretch.inputs;

  // These say where each output's centre lies, with input j's at j.
  std::vector<double> centres(size());
  used = {high, low};
  for (int i = 0; i < size(); ++i) {
    const int output = reversed ? outputs.end - 1 - i : outputs.begin + i;
    const double offset = (output + 0.5) * stretch.scale - 0.5;
    // OpenCV has only a float for it.
    centres[i] = std::clamp(stretch.origin + (is_pillows ? offset : float(offset)), low - unit / 2,
                            high - 1 + unit / 2);
    first[i] = std::max(floor_of(centres[i] - support) + 1, low);
    const int end = std::min(-floor_of(-centres[i] - support), high);
    counts[i] = end - first[i];
    taps = std::max(taps, counts[i]);
    used = {std::min(used.begin, first[i]), std::max(used.end, end)};
  }

  weights.resize(size_t(size()) * taps);
  fixed_weights.resize(is_cubic ? 0 : weights.size());
  cubic_weights.resize(is_cubic ? weights.size() : 0);
  std::vector<double> scratch;
  for (int i = 0; i < size(); ++i) {
    if (is_cubic) {
      weigh_cubic(*this, i, centres[i], support, is_pillows, scratch);
    } else {
      weigh_linear(*this, i, centres[i], support);
    }
    first[i] -= used.begin;
  }
}

}  // namespace onecopy::image
