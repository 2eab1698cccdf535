// Strings of 32 lower-case hexadecimal digits, which are most of nuScenes, take 16 bytes.
// The loops have a fixed length and no branch, so that the compiler vectorises them.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "os/buffer.h"

namespace onecopy::store {

inline constexpr size_t kHexBytes = 16;
using HexDigits = std::array<uint8_t, 2 * kHexBytes>;
using PackedHex = std::array<uint8_t, kHexBytes>;

// False if `text` is any other string.
inline bool pack_hex(std::string_view text, PackedHex& packed) {
  if (text.size() != sizeof(HexDigits)) return false;
  auto digits = load<HexDigits>(text.data());
  uint8_t others = 0;
  for (uint8_t& digit : digits) {
    const auto number = uint8_t(digit - '0');
    const auto letter = uint8_t(digit - 'a');
    others |= uint8_t(number > 9) & uint8_t(letter > 5);
    digit = std::min(number, uint8_t(letter + 10));
  }
  for (size_t i = 0; i < kHexBytes; ++i) packed[i] = uint8_t(digits[2 * i] << 4 | digits[2 * i + 1]);
  return others == 0;
}

inline HexDigits unpack_hex(Bytes packed) {
  HexDigits digits{};
  for (size_t i = 0; i < kHexBytes; ++i) {
    digits[2 * i] = packed[i] >> 4;
    digits[2 * i + 1] = packed[i] & 0xf;
  }
  for (uint8_t& digit : digits) digit += digit > 9 ? 'a' - 10 : '0';
  return digits;
}

}  // namespace onecopy::store
