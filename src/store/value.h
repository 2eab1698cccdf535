#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "store/cursor.h"
#include "store/hash.h"

namespace onecopy::store {

// A stored JSON value, read in place without Python. Valid while its store lives.
class Value {
 public:
  explicit Value(const Cursor& start) : start_(start) {}

  [[nodiscard]] const Cursor& cursor() const { return start_; }
  [[nodiscard]] Tag tag() const { return Cursor(start_).tag(); }

  // Each is empty where the value is of another type. Booleans count as numbers, as in Python.
  [[nodiscard]] std::optional<int64_t> integer() const;  // whole floats too
  [[nodiscard]] std::optional<double> number() const;
  [[nodiscard]] std::optional<std::string> string() const;
  [[nodiscard]] std::optional<std::string> bytes() const;

  // Sets found[i] to the member called names[i], if there is one. False if this is not a dict.
  bool members(std::span<const std::string_view> names, std::span<std::optional<Value>> found) const;

  // For a list: its length, with `into` filled from its first items, NaN for those not numbers.
  [[nodiscard]] std::optional<size_t> numbers(std::span<double> into) const;
  // Replaces `into` with a list's items. False unless this is a list, and all of them finite numbers.
  bool finite_numbers(std::vector<double>& into) const;

  // For a list that is not packed as numbers.
  [[nodiscard]] std::optional<std::vector<Value>> items() const;

  [[nodiscard]] KeyDigest digest() const;
  // Equality as Python's dicts see it, for values that can be keys.
  [[nodiscard]] bool same_key(const Value& other) const;
  // For messages: a number or string as written, else the kind of value.
  [[nodiscard]] std::string describe() const;

 private:
  Cursor start_;
};

// A dict's members by name. One that is null counts as absent.
template <typename... Names>
std::array<std::optional<Value>, sizeof...(Names)> members_of(const Value& record, Names... names) {
  std::array<std::optional<Value>, sizeof...(Names)> found;
  record.members(std::array{std::string_view(names)...}, found);
  for (auto& member : found) {
    if (member && member->tag() == Tag::kNull) member.reset();
  }
  return found;
}

}  // namespace onecopy::store
