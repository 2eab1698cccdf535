#pragma once

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <utility>

#include "store/hash.h"

namespace onecopy::pipeline {

// SplitMix64, seeded by a list of keys. It is ours so that a seed gives the same batches with every
// compiler and release.
class Random {
 public:
  // Last keys that keep these draws apart from those of the transforms, whose last key is a sample's.
  static constexpr uint64_t kRepeats = UINT64_MAX;
  static constexpr uint64_t kViews = UINT64_MAX - 1;

  Random(std::initializer_list<uint64_t> keys) {
    for (const uint64_t key : keys) state_ = next() ^ key;
  }

  uint64_t below(uint64_t bound) { return uint64_t((__uint128_t(next()) * bound) >> 64); }
  double unit() { return double(next() >> 11) * 0x1p-53; }
  template <typename Items>
  void shuffle(Items& items) {
    for (size_t left = items.size(); left > 1; --left) std::swap(items[left - 1], items[below(left)]);
  }

 private:
  uint64_t next() { return store::mix(state_ += 0x9e3779b97f4a7c15); }

  uint64_t state_ = 0;
};

}  // namespace onecopy::pipeline
