#pragma once

#include <cstdint>

namespace onecopy::json {

constexpr bool is_high_surrogate(uint32_t code) { return code >= 0xd800 && code < 0xdc00; }
constexpr bool is_low_surrogate(uint32_t code) { return code >= 0xdc00 && code < 0xe000; }
constexpr uint32_t join_surrogates(uint32_t high, uint32_t low) {
  return 0x10000 + ((high - 0xd800) << 10) + (low - 0xdc00);
}
constexpr bool is_continuation(uint8_t byte) { return (byte & 0xc0) == 0x80; }

// Writes 1 to 4 bytes and returns their end. A lone surrogate is encoded like any other code, as
// by Python's "surrogatepass".
inline uint8_t* put_utf8(uint8_t* out, uint32_t code) {
  if (code < 0x80) {
    *out++ = uint8_t(code);
    return out;
  }
  const int continuations = code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  *out++ = uint8_t((0xff80 >> continuations) | (code >> (6 * continuations)));
  for (int i = continuations - 1; i >= 0; --i) *out++ = uint8_t(0x80 | ((code >> (6 * i)) & 0x3f));
  return out;
}

}  // namespace onecopy::json
