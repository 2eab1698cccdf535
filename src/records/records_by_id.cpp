#include "records/records_by_id.h"

#include <algorithm>
#include <charconv>

namespace onecopy::pipeline {

using store::KeyDigest;
using store::Value;

std::string spelling(const Value& id) {
  if (const auto whole = id.integer()) return std::to_string(*whole);
  const auto text = id.string();
  return text ? *text : id.describe();
}

std::span<const uint32_t> RecordsById::find(const Value& id, std::vector<uint32_t>& scratch) const {
  const KeyDigest digest = id.digest();
  if (index_.is_exact(digest)) return index_.find(digest);
  const std::string text = spelling(id);
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  scratch.clear();
  for (const KeyDigest form :
       {digest, id.string() ? KeyDigest::of_integer(number) : KeyDigest::of_text(as_bytes(text))}) {
    for (const uint32_t row : index_.find(form)) {
      const auto [found] = members_of(at(row), index_.field());
      if (found && spelling(*found) == text) scratch.push_back(row);
    }
  }
  std::ranges::sort(scratch);
  return scratch;
}

}  // namespace onecopy::pipeline
