#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "bindings/store/to_python.h"
#include "store/index.h"

namespace onecopy::bindings {

// One list or dict of a store, as Python reads it. Needs the GIL.
class Table {
 public:
  Table(std::shared_ptr<Decoder> decoder, uint64_t number);

  [[nodiscard]] const std::shared_ptr<Decoder>& decoder() const { return decoder_; }
  [[nodiscard]] uint64_t number() const { return number_; }
  [[nodiscard]] store::TableKind kind() const { return kind_; }
  [[nodiscard]] size_t size() const { return size_; }

  // Rows count from the end if negative, and raise IndexError out of range.
  [[nodiscard]] nb::object value(int64_t row) const;
  // Gives the value without its member `key`, if it is a dict. That member is not decoded.
  [[nodiscard]] nb::object value_without(int64_t row, const nb::str& key) const;
  [[nodiscard]] nb::object key(int64_t row) const;
  [[nodiscard]] store::Cursor stored_value(int64_t row) const;
  // The table that a row's value was stored as, if it was.
  [[nodiscard]] std::optional<Table> child(int64_t row) const;

  // In a dict, the rows with this key: more than one where the JSON repeated it.
  [[nodiscard]] std::vector<uint32_t> find(nb::handle key) const;
  [[nodiscard]] bool keys_may_repeat() const { return keys().key_count() != size_; }

 private:
  [[nodiscard]] store::Cursor row_at(int64_t row) const;
  [[nodiscard]] const store::Index& keys() const;

  std::shared_ptr<Decoder> decoder_;
  uint64_t number_;
  store::TableKind kind_;
  size_t size_;
  mutable std::optional<store::Index> keys_;
};

}  // namespace onecopy::bindings
