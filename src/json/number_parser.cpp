#include "json/number_parser.h"

#include <array>
#include <charconv>

#include "json/chunk.h"

namespace onecopy::json {
namespace {

using store::Number;

constexpr size_t kSafeDigits = 15;         // so many stay below 2^53
constexpr size_t kSafeIntegerDigits = 18;  // and so many below 2^63

bool is_digit(uint8_t byte) { return byte >= '0' && byte <= '9'; }

const uint8_t* read_digits(const uint8_t* at, uint64_t& value) {
  for (; non_digits(load_digits(at)) == 0; at += 8) value = value * 100'000'000 + add_up(load_digits(at));
  for (; is_digit(*at); ++at) value = value * 10 + (*at - '0');
  return at;
}

void encode_long_integer(std::string_view text, store::Encoder& encoder) {
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec == std::errc()) {
    encoder.number(Number::integer(value));
  } else {
    encoder.sized(store::Tag::kBigInt, as_bytes(text));
  }
}

}  // namespace

// With the point moved to a fixed place, every shift that follows is a constant:
//   text    6 . 7 , 1 2 3 .
//   digits  0 0 0 0 6 . 7 0     cut at the comma, and moved right
//   value   0 0 0 0 0 6 7 0     in hundredths
const uint8_t* parse_coordinates(const uint8_t* text, store::Encoder& encoder) {
  constexpr uint64_t kWholeBytes = 0x000000ffffffffff;
  constexpr uint64_t kDecimalBytes = 0xffff000000000000;
  std::array<uint32_t, 2048> hundredths;
  uint64_t second_places = 0;
  for (size_t count = 1; count <= hundredths.size(); ++count) {
    const uint64_t digits = load_digits(text);
    const uint64_t others = non_digits(digits);
    const uint64_t after_point = others & (others - 1);
    if (after_point == 0) break;
    const unsigned whole = unsigned(std::countr_zero(others)) / 8;
    const unsigned end = unsigned(std::countr_zero(after_point)) / 8;
    const unsigned second_place = end - whole - 2;
    // The test for a leading zero has no branch on the length, which would be a guess.
    if (whole == 0 || text[whole] != '.' || second_place > 1 || (digits & 0xff) + unsigned(whole == 1) == 0)
      break;
    const uint64_t placed = (digits & (after_point ^ (after_point - 1)) >> 8) << (40 - 8 * whole);
    hundredths[count - 1] = uint32_t(add_up((placed & kWholeBytes) << 8 | (placed & kDecimalBytes)));
    second_places |= second_place;
    text += end;
    if (*text != ',') {
      text = skip_spaces(text);
      if (*text != ']' || count < 2 || second_places == 0) break;
      store::put_hundredths(encoder.out(), std::span(hundredths).first(count));
      return text + 1;
    }
    text = skip_spaces(text + 1);
  }
  return nullptr;
}

const uint8_t* parse_any_number(const uint8_t* text, store::Encoder& encoder) {
  const bool is_negative = *text == '-';
  const uint8_t* first = is_negative ? text + 1 : text;
  if (!is_digit(*first)) return nullptr;
  uint64_t digits = 0;
  const uint8_t* end = *first == '0' ? first + 1 : read_digits(first, digits);
  const size_t whole = end - first;
  size_t decimals = 0;
  if (*end == '.' && is_digit(end[1])) {
    end = read_digits(end + 1, digits);
    decimals = end - first - whole - 1;
  }
  bool has_exponent = false;
  if (*end == 'e' || *end == 'E') {
    const uint8_t* exponent = end + (end[1] == '+' || end[1] == '-' ? 2 : 1);
    has_exponent = is_digit(*exponent);
    if (has_exponent) end = read_digits(exponent, digits);
  }

  const std::string_view written = as_text({text, end});
  const auto value = int64_t(is_negative ? -digits : digits);
  if (decimals == 0 && !has_exponent) {
    if (whole > kMaxIntegerDigits) return nullptr;
    if (whole <= kSafeIntegerDigits) {
      encoder.number(Number::integer(value));
    } else {
      encode_long_integer(written, encoder);
    }
  } else if (has_exponent || whole + decimals > kSafeDigits || decimals > store::kMaxDecimals ||
             (is_negative && digits == 0)) {
    encoder.number(Number::from_double(store::parse_double(written).value_or(0)));
  } else {
    encoder.number(Number::decimal(value, decimals));
  }
  return end;
}

}  // namespace onecopy::json
