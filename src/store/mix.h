#pragma once

#include <cstdint>

namespace onecopy::store {

// A bijection, so distinct integers never collide.
constexpr uint64_t mix(uint64_t value) {
  value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9;
  value = (value ^ (value >> 27)) * 0x94d049bb133111eb;
  return value ^ (value >> 31);
}

}  // namespace onecopy::store
