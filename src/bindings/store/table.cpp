#include "bindings/store/table.h"

#include "bindings/store/from_python.h"

namespace onecopy::bindings {

Table::Table(std::shared_ptr<Decoder> decoder, uint64_t number)
    : decoder_(std::move(decoder)),
      number_(number),
      kind_(decoder_->store()->kind(number)),
      size_(decoder_->store()->row_count(number)) {}

store::Cursor Table::row_at(int64_t row) const {
  if (row < 0) row += int64_t(size_);
  if (row < 0 || row >= int64_t(size_)) throw nb::index_error("list index out of range");
  return decoder_->store()->row(number_, row);
}

store::Cursor Table::stored_value(int64_t row) const {
  store::Cursor cursor = row_at(row);
  if (kind_ == store::TableKind::kDict) cursor.skip();
  return cursor;
}

nb::object Table::value(int64_t row) const {
  store::Cursor cursor = stored_value(row);
  return decoder_->decode(cursor, number_);
}

nb::object Table::value_without(int64_t row, const nb::str& key) const {
  return decoder_->decode_without(stored_value(row), number_, key);
}

nb::object Table::key(int64_t row) const {
  store::Cursor cursor = row_at(row);
  nb::object found = decoder_->decode(cursor, number_);
  if (PyObject_Hash(found.ptr()) == -1) {
    PyErr_Clear();
    cursor.malformed();
  }
  return found;
}

std::optional<Table> Table::child(int64_t row) const {
  store::Cursor cursor = stored_value(row);
  if (cursor.tag() != store::Tag::kTable) return std::nullopt;
  return Table(decoder_, cursor.varint());
}

const store::Index& Table::keys() const {
  if (!keys_) keys_ = decoder_->store()->index(number_, "");
  return *keys_;
}

std::vector<uint32_t> Table::find(nb::handle key) const {
  if (PyObject_Hash(key.ptr()) == -1) throw nb::python_error();
  std::vector<uint32_t> rows;
  if (const auto digest = digest_of(key)) {
    for (const uint32_t row : keys().find(*digest)) {
      if (row >= size_) decoder_->store()->damaged("its index names a missing row");
      if (keys().is_exact(*digest) || this->key(row).equal(key)) rows.push_back(row);
    }
  }
  return rows;
}

}  // namespace onecopy::bindings
