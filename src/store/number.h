#pragma once

#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "os/buffer.h"
#include "store/format.h"

namespace onecopy::store {

// An int or a float on its way into a store.
//
// A decimal is the float digits / 10^decimals. Both sides of that division are exact doubles, so
// it gives the correctly rounded value, the very one that parsing the text gives.
struct Number {
  enum Kind : uint8_t { kInteger = 1, kDecimal = 2, kDouble = 4 };
  static constexpr int64_t kDigitsLimit = int64_t{1} << 53;

  int64_t digits;  // for kDouble, the bits
  uint32_t decimals;
  Kind kind;

  static Number integer(int64_t value) { return {value, 0, kInteger}; }
  static Number decimal(int64_t digits, uint32_t decimals) { return {digits, decimals, kDecimal}; }
  static Number raw(double value) { return {std::bit_cast<int64_t>(value), 0, kDouble}; }
  // A decimal where one gives `value` back, bit for bit.
  static Number from_double(double value);

  [[nodiscard]] double to_double() const {
    return kind == kDouble ? std::bit_cast<double>(digits) : double(digits) / double(kPowersOfTen[decimals]);
  }
};

// Reads all of `text` as a double, in any locale. As in Python, a value out of range is infinity or zero.
std::optional<double> parse_double(std::string_view text);

void put_number(Buffer& out, Number number);

// Writes the list as one packed run. Returns false, writing nothing, if no run holds it exactly.
bool put_run(Buffer& out, std::span<const Number> numbers);
// What put_run writes for two or more decimals, of which the longest has two places.
void put_hundredths(Buffer& out, std::span<const uint32_t> hundredths);

}  // namespace onecopy::store
