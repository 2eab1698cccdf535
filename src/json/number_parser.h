#pragma once

#include <bit>
#include <cstdint>

#include "os/buffer.h"
#include "store/encoder.h"

namespace onecopy::json {

// As many digits as Python's int() takes.
inline constexpr size_t kMaxIntegerDigits = 4300;

inline constexpr uint64_t kEachByte = 0x0101010101010101;

// Eight characters, with each digit as its value.
inline uint64_t load_digits(const uint8_t* text) { return load<uint64_t>(text) ^ ('0' * kEachByte); }
// The top bit of each that is no digit.
constexpr uint64_t non_digits(uint64_t digits) {
  return ((digits + 0x76 * kEachByte) | digits) & (0x80 * kEachByte);
}
constexpr int64_t add_up(uint64_t digits) {
  digits = (digits * (10 << 8 | 1) >> 8) & 0x00ff00ff00ff00ff;
  digits = (digits * (100 << 16 | 1) >> 16) & 0x0000ffff0000ffff;
  return int64_t(digits * (uint64_t{10000} << 32 | 1) >> 32);
}

const uint8_t* parse_any_number(const uint8_t* text, store::Encoder& encoder);

// Encodes the whole list whose first item is at `text`, and returns its end, if it holds only coordinates
// such as 123.45 or 6.7, as polygons do. Otherwise it encodes nothing and returns null.
const uint8_t* parse_coordinates(const uint8_t* text, store::Encoder& encoder);

// Encodes the JSON number at `text`, which is padded, and returns its end; null if there is none,
// or it has too many digits.
//
// Short numbers are most of an annotation file. They are read eight bytes at once,
// with no branch on their length, and never become a double:
//   text    1 2 3 . 4 5 , 6     find the first two bytes that are not digits
//   digits  0 0 0 1 2 3 4 5     close the gap, move right, then add up by pairs, fours and eights
inline const uint8_t* parse_number(const uint8_t* text, store::Encoder& encoder) {
  const uint64_t digits = load_digits(text);
  const uint64_t others = non_digits(digits);
  const int whole = std::countr_zero(others) / 8;
  const int end = std::countr_zero(others & (others - 1)) / 8;
  if (whole == 0 || whole == 8 || (text[0] == '0' && whole != 1)) return parse_any_number(text, encoder);
  if (text[whole] != '.' && (text[whole] | 0x20) != 'e') {
    encoder.number(store::Number::integer(add_up(digits << (64 - 8 * whole))));
    return text + whole;
  }
  if (end == 8 || text[whole] != '.' || end == whole + 1 || (text[end] | 0x20) == 'e') {
    return parse_any_number(text, encoder);
  }
  const uint64_t before_point = (uint64_t{1} << (8 * whole)) - 1;
  const uint64_t value = ((digits & before_point) << 8 | (digits & ~before_point << 8)) << (64 - 8 * end);
  encoder.number(store::Number::decimal(add_up(value), end - whole - 1));
  return text + end;
}

}  // namespace onecopy::json
