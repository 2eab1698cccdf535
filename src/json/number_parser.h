#pragma once

#include <bit>
#include <cstdint>

#include "os/buffer.h"
#include "store/encoder.h"

namespace onecopy::json {

// As many digits as Python's int() takes.
inline constexpr size_t kMaxIntegerDigits = 4300;

const uint8_t* parse_any_number(const uint8_t* text, store::Encoder& encoder);

// Encodes the JSON number at `text`, which is padded, and returns its end; null if there is none,
// or it has too many digits.
//
// Coordinates such as 123.45 are most of an annotation file. They are read eight bytes at once,
// with no branch on their length, and never become a double:
//   text    1 2 3 . 4 5 , 6     find the first two bytes that are not digits
//   digits  0 0 0 1 2 3 4 5     close the gap, move right, then add up by pairs, fours and eights
inline const uint8_t* parse_number(const uint8_t* text, store::Encoder& encoder) {
  constexpr uint64_t kEachByte = 0x0101010101010101;
  const uint64_t digits = load<uint64_t>(text) ^ ('0' * kEachByte);
  const uint64_t others = ((digits + 0x76 * kEachByte) | digits) & (0x80 * kEachByte);
  const int whole = std::countr_zero(others) / 8;
  const int end = std::countr_zero(others & (others - 1)) / 8;
  if (whole == 0 || end == 8 || text[whole] != '.' || end == whole + 1 || (text[end] | 0x20) == 'e' ||
      (text[0] == '0' && whole != 1)) {
    return parse_any_number(text, encoder);
  }
  const uint64_t before_point = (uint64_t{1} << (8 * whole)) - 1;
  uint64_t value = ((digits & before_point) << 8 | (digits & ~before_point << 8)) << (64 - 8 * end);
  value = (value * 10 + (value >> 8)) & 0x00ff00ff00ff00ff;
  value = (value * 100 + (value >> 16)) & 0x0000ffff0000ffff;
  value = (value * 10000 + (value >> 32)) & 0xffffffff;
  encoder.number(store::Number::decimal(int64_t(value), end - whole - 1));
  return text + end;
}

}  // namespace onecopy::json
