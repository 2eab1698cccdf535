#pragma once

#include <span>
#include <string>
#include <vector>

#include "bindings/store/table.h"

namespace onecopy::bindings {

// One member of a stored record, made without the rest. Raises KeyError if it has none.
nb::object read_field(Decoder& decoder, const store::Cursor& record, std::string_view field);

// Finds a list's records by one field, with keys equal as they are in a Python dict. Needs the GIL.
class FieldIndex {
 public:
  FieldIndex(Table table, const store::Index& index) : table_(std::move(table)), index_(index) {}

  // Of the rows that have the field.
  [[nodiscard]] size_t row_count() const { return index_.row_count(); }
  [[nodiscard]] size_t key_count() const {
    return index_.all_integers() || index_.key_count() == row_count() ? index_.key_count()
                                                                      : first_rows().size();
  }
  [[nodiscard]] bool all_integers() const { return index_.all_integers(); }
  // In file order.
  [[nodiscard]] std::vector<uint32_t> find(nb::handle key, size_t most = SIZE_MAX) const;
  // The last row for each key. Raises KeyError.
  [[nodiscard]] std::vector<uint32_t> find_last(nb::handle keys) const;
  // The row where each key first appears, ascending: the order of a dict filled from the list.
  [[nodiscard]] std::vector<uint32_t> first_rows() const;
  // Rows whose key `other` does not have: their number, and the first.
  [[nodiscard]] std::pair<size_t, uint32_t> rows_missing_from(const FieldIndex& other) const;

 private:
  friend class FieldColumn;

  [[nodiscard]] nb::object key_of(uint32_t row) const;

  Table table_;
  store::Index index_;
};

// One field of the records that have one key, in file order. Needs the GIL.
class FieldColumn {
 public:
  // Of the records with the same key as `row`.
  FieldColumn(const FieldIndex& index, uint32_t row, std::string field);

  [[nodiscard]] size_t size() const { return rows().size(); }
  // Counts from the end if negative, and raises IndexError out of range.
  [[nodiscard]] nb::object value(int64_t position) const;
  // As many of the `count` from `start` as there are.
  [[nodiscard]] nb::list values(size_t start, size_t count) const;

 private:
  [[nodiscard]] std::span<const uint32_t> rows() const { return compared_.empty() ? in_place_ : compared_; }

  Table table_;
  std::string field_;
  std::span<const uint32_t> in_place_;  // in the store, where the index alone proves keys equal
  std::vector<uint32_t> compared_;
};

}  // namespace onecopy::bindings
