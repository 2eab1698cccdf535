#pragma once

#include <string>
#include <vector>

#include "bindings/table.h"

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
  [[nodiscard]] nb::object key_of(uint32_t row) const;

  Table table_;
  store::Index index_;
};

}  // namespace onecopy::bindings
