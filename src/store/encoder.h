#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "os/buffer.h"
#include "store/format.h"
#include "store/hash.h"
#include "store/number.h"
#include "store/varint.h"

namespace onecopy::store {

struct KeyedRow {
  KeyDigest key;
  uint32_t row;
};

// Whole rows of one table. Its dicts number their key orders ("shapes") within the block, so
// threads can encode blocks apart and the writer still gives the same bytes.
struct RowBlock {
  Buffer bytes;
  std::vector<uint32_t> row_starts;
  std::vector<std::string> shapes;          // each an encoded list of keys
  std::vector<std::vector<KeyedRow>> keys;  // one list for each index of the table
  bool has_pickles = false;
};

// What a table holds and what finds its rows. A dict has one index, on its keys; a list has one
// for each of `fields`, over the rows that are dicts with that field.
struct TableSpec {
  TableKind kind = TableKind::kList;
  std::vector<std::string> fields;

  [[nodiscard]] size_t index_count() const { return kind == TableKind::kDict ? 1 : fields.size(); }
};

// Turns a stream of values into a RowBlock. One thread at a time; the caller limits the depth.
class Encoder {
 public:
  static constexpr size_t kMaxShapeKeys = 64;

  // Forgets whatever was under way. `spec` must outlive the block.
  void start_block(const TableSpec& spec);
  RowBlock finish_block() { return std::move(block_); }
  [[nodiscard]] size_t size() const { return block_.bytes.size(); }
  [[nodiscard]] size_t rows() const { return block_.row_starts.size(); }

  // A row is one value, or in a dict table a key and then a value.
  void start_row();
  void index_row(KeyDigest key) { block_.keys[0].push_back({key, uint32_t(rows() - 1)}); }

  void number(Number value) {
    if (gathering_) {
      numbers_.push_back(value);
    } else {
      put_number(block_.bytes, value);
    }
  }
  void constant(Tag tag) { out().put(tag); }
  void sized(Tag tag, Bytes content);  // strings, bytes, big integers and pickles
  void string(std::string_view text);
  void counted(Tag tag, uint64_t count);  // a table's number, or the head of `count` values

  // A list whose length is not known yet. Numbers alone are packed into a run.
  [[nodiscard]] size_t start_list();
  void finish_list(size_t start, size_t count);

  struct OpenDict {
    size_t start;
    size_t first_key;
    size_t first_member;
  };
  [[nodiscard]] OpenDict start_dict();
  void key(std::string_view text);
  void key_from(size_t start);  // makes a key of the value written since size() was `start`
  void finish_dict(const OpenDict& dict);

  // For rows that repeat a dict's keys: the values follow, and the caller names those to index.
  [[nodiscard]] int last_row_shape() const;  // -1 unless that row is a dict with a shape
  void start_shaped_row(uint8_t shape) {
    start_row();
    block_.bytes.put(std::array{uint8_t(Tag::kShapedDict), shape});
  }
  void index_value(size_t index, size_t start);

  // Puts the values that begin at `starts` into byte order, so equal sets have equal bytes.
  void sort_values(const std::vector<size_t>& starts);

  // Where the next value goes.
  Buffer& out() {
    if (gathering_) stop_gathering();
    return block_.bytes;
  }

 private:
  struct Member {
    size_t key_start;    // in keys_
    size_t value_start;  // in the block
  };
  static constexpr size_t kMaxShapes = 256;

  void stop_gathering();
  void patch_count(size_t start, size_t count, Bytes after);
  int shape_of(Bytes keys, size_t count);
  void index_fields(const OpenDict& dict);

  const TableSpec* spec_ = nullptr;
  RowBlock block_;
  bool gathering_ = false;  // the innermost open list has held only numbers so far
  std::vector<Number> numbers_;
  Buffer keys_;  // the encoded keys of every open dict, outermost first
  std::vector<Member> members_;
  std::vector<std::string> encoded_fields_;
  std::unordered_map<std::string, int> shape_numbers_;
  std::string last_keys_;
  int last_shape_ = -1;
  Buffer scratch_;
};

}  // namespace onecopy::store
