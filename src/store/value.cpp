#include "store/value.h"

#include <algorithm>
#include <cmath>

#include "os/error.h"
#include "store/hex.h"
#include "store/number.h"
#include "store/reader.h"

namespace onecopy::store {

std::optional<int64_t> Value::integer() const {
  Cursor cursor = start_;
  const Tag found = cursor.tag();
  if (found >= Tag::kSmallInt) return uint8_t(found) - uint8_t(Tag::kSmallInt);
  if (found == Tag::kInt) return unzigzag(cursor.varint());
  if (found == Tag::kTrue || found == Tag::kFalse) return found == Tag::kTrue;
  if (found == Tag::kFloat) {
    const double value = cursor.real();
    if (KeyDigest::of_float(value).is_integer) return int64_t(value);
  }
  return std::nullopt;
}

std::optional<double> Value::number() const {
  Cursor cursor = start_;
  const Tag found = cursor.tag();
  if (found == Tag::kFloat) return cursor.real();
  if (found == Tag::kBigInt) return parse_double(as_text(cursor.sized()));
  if (const auto whole = integer()) return double(*whole);
  return std::nullopt;
}

std::optional<std::string> Value::bytes() const {
  Cursor cursor = start_;
  return cursor.tag() == Tag::kBytes ? std::optional(std::string(as_text(cursor.sized()))) : std::nullopt;
}

std::optional<std::string> Value::string() const {
  Cursor cursor = start_;
  const Tag found = cursor.tag();
  if (found == Tag::kHexString) return std::string(as_text(unpack_hex(cursor.take(kHexBytes))));
  if (found != Tag::kString) return std::nullopt;
  return std::string(as_text(cursor.sized()));
}

bool Value::members(std::span<const std::string_view> names, std::span<std::optional<Value>> found) const {
  Cursor values = start_;
  const Tag kind = values.tag();
  if (kind != Tag::kShapedDict && kind != Tag::kDict) return false;
  Cursor keys = kind == Tag::kDict ? values : values.store()->shape_keys(values.shape());
  const size_t count = keys.count();
  if (kind == Tag::kDict) {
    values = keys;
    for (size_t i = 0; i < count; ++i) values.skip();
  }
  for (size_t i = 0; i < count; ++i) {
    if (keys.tag() != Tag::kString) keys.malformed();
    const auto name = std::ranges::find(names, as_text(keys.sized()));
    if (name != names.end()) found[name - names.begin()].emplace(values);
    values.skip();
  }
  return true;
}

std::optional<size_t> Value::numbers(std::span<double> into) const {
  Cursor cursor = start_;
  const Tag kind = cursor.tag();
  if (is_run(kind)) {
    const Run run = cursor.run(kind);
    for (size_t i = 0; i < std::min(run.count, into.size()); ++i) into[i] = run.real(i);
    return run.count;
  }
  if (kind != Tag::kList) return std::nullopt;
  const size_t count = cursor.count();
  for (size_t i = 0; i < std::min(count, into.size()); ++i, cursor.skip()) {
    into[i] = Value(cursor).number().value_or(NAN);
  }
  return count;
}

bool Value::finite_numbers(std::vector<double>& into) const {
  into.resize(numbers({}).value_or(0));
  return numbers(into) && std::ranges::all_of(into, [](double number) { return std::isfinite(number); });
}

std::optional<std::vector<Value>> Value::items() const {
  Cursor cursor = start_;
  if (cursor.tag() != Tag::kList) return std::nullopt;
  std::vector<Value> found;
  for (size_t left = cursor.count(); left > 0; --left, cursor.skip()) found.emplace_back(cursor);
  return found;
}

KeyDigest Value::digest() const {
  if (const auto whole = integer()) return KeyDigest::of_integer(*whole);
  Cursor cursor = start_;
  const Tag found = cursor.tag();
  if (found == Tag::kString) return KeyDigest::of_text(cursor.sized());
  if (found == Tag::kHexString) return KeyDigest::of_text(unpack_hex(cursor.take(kHexBytes)));
  if (const auto real = number()) return {KeyDigest::of_float(*real).bits, false};
  return KeyDigest::of_other();
}

bool Value::same_key(const Value& other) const {
  if (const auto whole = integer()) return whole == other.integer();
  const auto encoding = [](Cursor cursor) {
    const uint8_t* start = cursor.position();
    cursor.skip();
    return as_text({start, cursor.position()});
  };
  return encoding(start_) == encoding(other.start_);
}

std::string Value::describe() const {
  Cursor cursor = start_;
  const Tag kind = cursor.tag();
  if (kind == Tag::kNull) return "null";
  if (kind == Tag::kTrue || kind == Tag::kFalse) return kind == Tag::kTrue ? "true" : "false";
  if (kind == Tag::kBigInt) return std::string(as_text(cursor.sized()));
  if (const auto text = string()) return concat('"', text->substr(0, 200), '"');
  if (const auto whole = integer()) return concat(*whole);
  if (const auto real = number()) return concat(*real);
  return members({}, {}) ? "an object" : "a list";
}

}  // namespace onecopy::store
