#include "store/number.h"

#include <fast_float/fast_float.h>

#include <algorithm>
#include <cmath>
#include <cstring>
#include <functional>

#include "store/varint.h"

namespace onecopy::store {
namespace {

int bytes_for(uint64_t range) { return std::max(1, int(std::bit_width(range) + 7) / 8); }

// `digits_of` gives each item's value, from `low` to `high`. False if they lie too far apart.
template <typename Item, typename Digits>
bool put_offsets(Buffer& out, Tag tag, std::span<const Item> items, Digits digits_of, uint32_t decimals,
                 int64_t low, int64_t high) {
  const int width = bytes_for(high - low);
  if (width > 4) return false;
  const int64_t base = low > 0 && bytes_for(high) == width ? 0 : low;
  out.put(tag);
  put_varint(out, items.size());
  out.put(uint8_t(decimals << 4 | width));
  put_varint(out, zigzag(base));
  uint8_t* at = out.room(items.size() * width + sizeof(uint32_t));
  for (const Item& item : items) {
    const auto offset = uint32_t(digits_of(item) - base);
    std::memcpy(at, &offset, sizeof offset);
    at += width;
  }
  out.extend(items.size() * width);
  return true;
}

bool put_scaled_run(Buffer& out, std::span<const Number> numbers, uint32_t kinds, uint32_t decimals) {
  const auto scaled = [decimals](const Number& number) {
    return number.digits * kPowersOfTen[decimals - number.decimals];
  };
  int64_t low = INT64_MAX;
  int64_t high = INT64_MIN;
  for (const Number& number : numbers) {
    int64_t value = 0;
    if (__builtin_mul_overflow(number.digits, kPowersOfTen[decimals - number.decimals], &value)) return false;
    low = std::min(low, value);
    high = std::max(high, value);
  }
  if (low <= -Number::kDigitsLimit || high >= Number::kDigitsLimit) return false;
  const Tag tag = kinds == Number::kInteger   ? Tag::kIntRun
                  : kinds == Number::kDecimal ? Tag::kDecimalRun
                                              : Tag::kMixedRun;
  if (!put_offsets(out, tag, numbers, scaled, decimals, low, high)) return false;

  if (kinds == (Number::kInteger | Number::kDecimal)) {
    const size_t size = (numbers.size() + 7) / 8;
    uint8_t* integers = out.extend(size);
    std::memset(integers, 0, size);
    for (size_t i = 0; i < numbers.size(); ++i) {
      integers[i / 8] |= uint8_t(numbers[i].kind == Number::kInteger) << (i % 8);
    }
  }
  return true;
}

}  // namespace

// Not std::from_chars, which libc++ has for doubles only from version 20, and macOS from 26.
std::optional<double> parse_double(std::string_view text) {
  const char* const first = text.data();
  const char* const last = first + text.size();
  double value = 0;
  const auto [end, error] = fast_float::from_chars(first, last, value);
  if (error == std::errc::invalid_argument || end != last) return std::nullopt;
  return value;
}

Number Number::from_double(double value) {
  if (!(std::abs(value) < 1e9)) return raw(value);
  for (uint32_t decimals : {2U, 6U}) {
    auto digits = int64_t(value * double(kPowersOfTen[decimals]) + std::copysign(0.5, value));
    if (std::bit_cast<int64_t>(decimal(digits, decimals).to_double()) != std::bit_cast<int64_t>(value))
      continue;
    for (; decimals > 0 && digits % 10 == 0; --decimals) digits /= 10;
    return decimal(digits, decimals);
  }
  return raw(value);
}

void put_number(Buffer& out, Number number) {
  if (number.kind != Number::kInteger) {
    out.put(Tag::kFloat);
    out.put(number.to_double());
  } else if (number.digits >= 0 && number.digits < 128) {
    out.put(uint8_t(uint8_t(Tag::kSmallInt) + number.digits));
  } else {
    out.put(Tag::kInt);
    put_varint(out, zigzag(number.digits));
  }
}

void put_hundredths(Buffer& out, std::span<const uint32_t> hundredths) {
  uint32_t low = UINT32_MAX;
  uint32_t high = 0;
  for (const uint32_t value : hundredths) {
    low = std::min(low, value);
    high = std::max(high, value);
  }
  put_offsets(out, Tag::kDecimalRun, hundredths, std::identity(), 2, low, high);
}

bool put_run(Buffer& out, std::span<const Number> numbers) {
  if (numbers.size() < 2) return false;
  uint32_t kinds = 0;
  uint32_t decimals = 0;
  for (const Number& number : numbers) {
    kinds |= number.kind;
    decimals = std::max(decimals, number.decimals);
  }
  if ((kinds & Number::kDouble) == 0 && put_scaled_run(out, numbers, kinds, decimals)) return true;
  if ((kinds & Number::kInteger) != 0) return false;
  out.put(Tag::kFloatRun);
  put_varint(out, numbers.size());
  for (const Number& number : numbers) out.put(number.to_double());
  return true;
}

}  // namespace onecopy::store
