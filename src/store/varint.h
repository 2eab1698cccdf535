#pragma once

#include <cstdint>

#include "os/buffer.h"

namespace onecopy::store {

inline void put_varint(Buffer& out, uint64_t value) {
  uint8_t* const start = out.room(10);
  uint8_t* at = start;
  for (; value >= 0x80; value >>= 7) *at++ = uint8_t(value | 0x80);
  *at++ = uint8_t(value);
  out.extend(at - start);
}

constexpr uint64_t zigzag(int64_t value) { return (uint64_t(value) << 1) ^ uint64_t(value >> 63); }
constexpr int64_t unzigzag(uint64_t value) { return int64_t(value >> 1) ^ -int64_t(value & 1); }

}  // namespace onecopy::store
