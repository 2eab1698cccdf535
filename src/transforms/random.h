#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <utility>

#include "transforms/noise.h"

namespace onecopy::pipeline {

using Interval = std::array<double, 2>;

// This generator is SplitMix64, seeded by a list of keys. It is ours so that a seed gives the same batches
// with every compiler and release.
class Random {
 public:
  // As last keys, these keep other draws apart from those of the transforms, whose last key is a sample's.
  static constexpr uint64_t kRepeats = UINT64_MAX;
  static constexpr uint64_t kViews = UINT64_MAX - 1;
  static constexpr uint64_t kBatch = UINT64_MAX - 2;

  Random(std::initializer_list<uint64_t> keys) {
    for (const uint64_t key : keys) state_ = next() ^ key;
  }

  // From now on each draw is the quantile that the next of `units` names, so that `--fast` can give a step
  // the draws that a framework's own step had. The units lie between 0 and 1, and must outlive this object.
  // python/onecopy/_fast/trial/tape.py answers the framework by the same rules.
  void follow(std::span<const double> units) { script_ = units; }

  uint64_t below(uint64_t bound) {
    if (script_) return bound > 1 ? std::min(uint64_t(unit() * double(bound)), bound - 1) : 0;
    return uint64_t((__uint128_t(next()) * bound) >> 64);
  }
  double unit() {
    if (!script_ || script_->empty()) return unit_of(next());
    return std::exchange(*script_, script_->subspan(1)).front();
  }
  double uniform(Interval interval) { return interval[0] + (interval[1] - interval[0]) * unit(); }
  // Draws from 0 to `high`, both included.
  int up_to(int high) { return int(below(uint64_t(high) + 1)); }
  bool coin() { return below(2) == 0; }
  double normal() {
    if (script_) return 6 * (unit() - 0.5);
    const double first = unit();
    return normal_of(first, unit());
  }
  // Draws from the symmetric beta distribution. It works in logarithms, since a small alpha gives gammas
  // under any double.
  double beta(double alpha) {
    if (script_) return 0.5 + (unit() - 0.5) / std::sqrt(2 * alpha + 1);
    const double first = log_gamma_draw(alpha);
    return 1 / (1 + portable::exp(log_gamma_draw(alpha) - first));
  }
  // Returns a generator for up to `draws` draws. How many of them are made has no effect on this one.
  Random part(size_t draws) {
    Random own{next()};
    if (!script_) return own;
    own.follow(script_->first(std::min(draws, script_->size())));
    script_ = script_->subspan(std::min(draws, script_->size()));
    return own;
  }
  [[nodiscard]] bool is_scripted() const { return script_.has_value(); }
  uint64_t next() { return store::mix(state_ += kRandomStep); }
  template <typename Items>
  void shuffle(Items& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  // This is Marsaglia and Tsang's method for a shape of 1 more, scaled down to `shape`.
  double log_gamma_draw(double shape) {
    const double d = shape + 2.0 / 3;
    while (true) {
      const double x = normal();
      const double root = 1 + x / std::sqrt(9 * d);
      const double v = root * root * root;
      if (v > 0 && portable::log(1 - unit()) < x * x / 2 + d - d * v + d * portable::log(v))
        return portable::log(d * v) + portable::log(1 - unit()) / shape;
    }
  }

  uint64_t state_ = 0;
  std::optional<std::span<const double>> script_;
};

}  // namespace onecopy::pipeline
