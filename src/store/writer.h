#pragma once

#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "os/error.h"
#include "os/file.h"
#include "store/encoder.h"
#include "store/format.h"
#include "store/index.h"

namespace onecopy::store {

// The writer does not know where its records come from, so a caller that does adds that.
class TooManyRecords : public Error {
 public:
  TooManyRecords()
      : Error(Fault::kBadInput,
              concat("a list or dict is over the limit of ", kMaxRows, " records. Split the data.")) {}
};

// Streams blocks into an empty file. The header comes last, so an unfinished file is no store.
// One thread at a time.
class Writer {
 public:
  explicit Writer(const File& file);

  // Tables are numbered in the order of these calls, from kRootTable.
  uint32_t add_table(const TableSpec& spec);
  [[nodiscard]] uint32_t next_table() const { return uint32_t(tables_.size()); }
  void append(uint32_t table, RowBlock block);
  // Lays out that many indexes at a time.
  void finish(int threads = 1);

 private:
  struct Table {
    TableSpec spec;
    std::vector<IndexBuilder> indexes;
    uint64_t rows = 0;
  };

  void write_block(uint32_t table, uint32_t rows, Buffer& bytes);
  void write_shapes();
  void write_indexes(int threads);
  void write(Bytes bytes);

  const File& file_;
  uint64_t end_ = 0;
  Buffer unwritten_;  // the bytes before end_ that the file does not have yet
  uint8_t flags_ = 0;
  std::deque<Table> tables_;
  std::vector<BlockEntry> blocks_;
  std::unordered_map<std::string, uint32_t> shape_rows_;
  std::vector<const std::string*> shapes_;
};

// Blocks end at the first row boundary past this size: the most that one read has to verify.
inline constexpr size_t kBlockBytes = size_t{128} << 10;

}  // namespace onecopy::store
