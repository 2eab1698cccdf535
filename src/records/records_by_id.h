#pragma once

#include <span>
#include <string>
#include <vector>

#include "store/reader.h"
#include "store/value.h"

namespace onecopy::pipeline {

// Tools disagree on how to write ids, even within one file, so 7 and "7" are spelled alike.
std::string spelling(const store::Value& id);

// This list of records is indexed on an id. Ids that are spelled alike are the same.
class RecordsById {
 public:
  RecordsById(const store::Store& store, uint32_t table, std::string_view field)
      : store_(store), table_(table), index_(store.index(table, field)) {}

  [[nodiscard]] size_t size() const { return store_.row_count(table_); }
  [[nodiscard]] store::Value at(size_t row) const { return store::Value(store_.row(table_, row)); }
  [[nodiscard]] std::vector<store::Cursor> at(std::span<const uint32_t> rows) const {
    return store_.rows(table_, rows);
  }
  // Returns the rows with this id, in file order. The result may point into `scratch`.
  std::span<const uint32_t> find(const store::Value& id, std::vector<uint32_t>& scratch) const;

 private:
  const store::Store& store_;
  uint32_t table_;
  store::Index index_;
};

}  // namespace onecopy::pipeline
