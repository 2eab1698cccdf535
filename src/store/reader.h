#pragma once

#include <atomic>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "os/mapping.h"
#include "store/cursor.h"
#include "store/format.h"
#include "store/index.h"
#include "store/pieces.h"

namespace onecopy::store {

// A store file, mapped read-only. Opening checks the header and the directory; each block, or
// piece of an index, is checked on first use. Any number of threads may read at once.
class Store {
 public:
  // A disposable store can be built again. When one proves damaged, the file that `file` is named
  // after is removed, so that the next open does build it.
  Store(const File& file, bool is_disposable);

  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] const Hash128& identity() const { return header_.identity; }
  [[nodiscard]] bool has_pickles() const { return (header_.flags & kHasPickles) != 0; }
  [[nodiscard]] Bytes bytes() const { return {mapping_.data(), mapping_.size()}; }

  [[nodiscard]] TableKind kind(uint64_t table) const { return table_at(table).kind; }
  [[nodiscard]] size_t row_count(uint64_t table) const { return table_at(table).first_rows.back(); }
  [[nodiscard]] Cursor row(uint64_t table, size_t row) const;
  // Several rows that lie far apart. Their memory is asked for together, to wait for it once.
  [[nodiscard]] std::vector<Cursor> rows(uint64_t table, std::span<const uint32_t> rows) const;
  // At the count of a shape's keys, which follow it.
  [[nodiscard]] Cursor shape_keys(uint32_t shape) const;
  // The index of a list table on `field`, or with "" that of a dict table on its keys.
  [[nodiscard]] Index index(uint64_t table, std::string_view field) const;
  [[nodiscard]] std::optional<Index> find_index(uint64_t table, std::string_view field) const;

  // Checks every block now.
  void verify() const;

  [[nodiscard]] size_t offset_of(const uint8_t* position) const { return position - mapping_.data(); }
  [[noreturn]] void damaged(const std::string& what) const;

 private:
  struct Table {
    TableKind kind;
    std::vector<uint32_t> first_rows{0};  // of each block, then the total
    std::vector<uint32_t> row_blocks;
    std::vector<Pieces> indexes;
  };

  struct RowPlace {
    Bytes block;
    size_t rows;      // in the block
    size_t position;  // among them
  };

  [[nodiscard]] RowPlace locate(uint64_t table, size_t row) const;
  [[nodiscard]] Cursor row_at(const RowPlace& place) const;
  void read_header();
  void read_directory();
  void read_pieces(const std::vector<uint32_t>& index_blocks);
  [[nodiscard]] const Table& table_at(uint64_t table) const;
  [[nodiscard]] Pieces as_one_piece(uint32_t number) const;
  [[nodiscard]] Bytes block(uint32_t number) const;

  std::string name_;
  bool is_disposable_;
  Mapping mapping_;
  Header header_{};
  std::span<const BlockEntry> blocks_;
  std::vector<Table> tables_;
  mutable std::vector<std::atomic<bool>> verified_;
  mutable std::vector<std::atomic<bool>> verified_pieces_;
};

}  // namespace onecopy::store
