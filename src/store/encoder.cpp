#include "store/encoder.h"

#include <algorithm>

#include "os/error.h"
#include "store/hex.h"
#include "store/value.h"

namespace onecopy::store {
namespace {

void put_sized(Buffer& out, Tag tag, Bytes content) {
  out.put(tag);
  put_varint(out, content.size());
  out.append(content);
}

}  // namespace

void Encoder::start_block(const TableSpec& spec) {
  spec_ = &spec;
  block_ = {};
  block_.keys.resize(spec.index_count());
  gathering_ = false;
  keys_.resize(0);
  members_.clear();
  shape_numbers_.clear();
  last_shape_ = -1;
  encoded_fields_.clear();
  for (const std::string& field : spec.fields) {
    scratch_.resize(0);
    put_sized(scratch_, Tag::kString, as_bytes(field));
    encoded_fields_.emplace_back(as_text(scratch_.bytes()));
  }
}

void Encoder::start_row() { block_.row_starts.push_back(uint32_t(size())); }

void Encoder::sized(Tag tag, Bytes content) {
  block_.has_pickles |= tag == Tag::kPickle;
  put_sized(out(), tag, content);
}

void Encoder::string(std::string_view text) {
  PackedHex packed{};
  if (!pack_hex(text, packed)) return put_sized(out(), Tag::kString, as_bytes(text));
  out().put(Tag::kHexString);
  block_.bytes.put(packed);
}

void Encoder::counted(Tag tag, uint64_t count) {
  out().put(tag);
  put_varint(block_.bytes, count);
}

size_t Encoder::start_list() {
  const size_t start = out().size();
  gathering_ = true;
  numbers_.clear();
  return start;
}

void Encoder::stop_gathering() {
  gathering_ = false;
  block_.bytes.put(Tag::kList);
  block_.bytes.put(uint8_t{0});
  for (const Number& number : numbers_) put_number(block_.bytes, number);
}

void Encoder::finish_list(size_t start, size_t count) {
  if (gathering_ && put_run(block_.bytes, numbers_)) {
    gathering_ = false;
    return;
  }
  out();
  patch_count(start, count, {});
}

// One byte after the tag was kept for the count; anything more moves the values along.
void Encoder::patch_count(size_t start, size_t count, Bytes after) {
  scratch_.resize(0);
  put_varint(scratch_, count);
  scratch_.append(after);
  block_.bytes.data()[start + 1] = scratch_.data()[0];
  block_.bytes.insert(start + 2, scratch_.bytes(1));
}

Encoder::OpenDict Encoder::start_dict() {
  const OpenDict dict{out().size(), keys_.size(), members_.size()};
  block_.bytes.put(Tag::kShapedDict);
  block_.bytes.put(uint8_t{0});
  return dict;
}

void Encoder::key(std::string_view text) {
  members_.push_back({keys_.size(), size()});
  put_sized(keys_, Tag::kString, as_bytes(text));
}

void Encoder::key_from(size_t start) {
  members_.push_back({keys_.size(), start});
  keys_.append(block_.bytes.bytes(start));
  block_.bytes.resize(start);
}

void Encoder::finish_dict(const OpenDict& dict) {
  if (dict.start == block_.row_starts.back()) index_fields(dict);
  const size_t count = members_.size() - dict.first_member;
  const Bytes keys = keys_.bytes(dict.first_key);
  const int shape = shape_of(keys, count);
  if (shape >= 0) {
    block_.bytes.data()[dict.start + 1] = uint8_t(shape);
  } else {
    block_.bytes.data()[dict.start] = uint8_t(Tag::kDict);
    patch_count(dict.start, count, keys);
  }
  keys_.resize(dict.first_key);
  members_.resize(dict.first_member);
}

// Returns -1 for keys that look like data and not like a schema: those stay in their row.
int Encoder::shape_of(Bytes keys, size_t count) {
  if (last_shape_ >= 0 && as_text(keys) == last_keys_) return last_shape_;
  const auto is_string = [&](const Member& member) {
    return Tag(keys_.data()[member.key_start]) == Tag::kString;
  };
  if (count > kMaxShapeKeys || !std::ranges::all_of(std::span(members_).last(count), is_string)) return -1;

  last_keys_ = as_text(keys);
  if (const auto known = shape_numbers_.find(last_keys_); known != shape_numbers_.end()) {
    last_shape_ = known->second;
  } else if (block_.shapes.size() == kMaxShapes) {
    last_shape_ = -1;
  } else {
    last_shape_ = shape_numbers_[last_keys_] = int(block_.shapes.size());
    block_.shapes.push_back(std::string{char(Tag::kList), char(count)} + last_keys_);
  }
  return last_shape_;
}

void Encoder::index_fields(const OpenDict& dict) {
  for (size_t field = 0; field < encoded_fields_.size(); ++field) {
    // Backwards, because the last of two equal keys wins.
    for (size_t member = members_.size(); member-- > dict.first_member;) {
      if (!as_text(keys_.bytes(members_[member].key_start)).starts_with(encoded_fields_[field])) continue;
      index_value(field, members_[member].value_start);
      break;
    }
  }
}

int Encoder::last_row_shape() const {
  const Bytes row = block_.bytes.bytes(block_.row_starts.back());
  return Tag(row[0]) == Tag::kShapedDict ? row[1] : -1;
}

void Encoder::index_value(size_t index, size_t start) {
  Cursor value(block_.bytes.bytes(start));
  KeyedRow& keyed = block_.keys[index].emplace_back();
  keyed.row = uint32_t(rows() - 1);
  if (Tag(*value.position()) == Tag::kInt) {  // most ids
    value.tag();
    keyed.key = KeyDigest::of_integer(unzigzag(value.varint()));
  } else {
    keyed.key = Value(value).digest();
  }
}

void Encoder::sort_values(const std::vector<size_t>& starts) {
  if (starts.empty()) return;
  std::vector<std::string> values;
  values.reserve(starts.size());
  for (size_t i = starts.size(); i-- > 0;) {
    values.emplace_back(as_text(block_.bytes.bytes(starts[i])));
    block_.bytes.resize(starts[i]);
  }
  std::ranges::sort(values);
  for (const std::string& value : values) block_.bytes.append(as_bytes(value));
}

}  // namespace onecopy::store
