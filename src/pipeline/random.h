#pragma once

#include <cstdint>
#include <initializer_list>

#include "store/hash.h"

namespace onecopy::pipeline {

// SplitMix64, seeded by a list of keys. It is ours so that a seed gives the same batches with every
// compiler and release.
class Random {
 public:
  Random(std::initializer_list<uint64_t> keys) {
    for (const uint64_t key : keys) state_ = next() ^ key;
  }

  uint64_t below(uint64_t bound) { return uint64_t((__uint128_t(next()) * bound) >> 64); }
  double unit() { return double(next() >> 11) * 0x1p-53; }

 private:
  uint64_t next() { return store::mix(state_ += 0x9e3779b97f4a7c15); }

  uint64_t state_ = 0;
};

}  // namespace onecopy::pipeline
