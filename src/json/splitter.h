#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "json/chunk.h"
#include "json/scan.h"
#include "json/text_source.h"

namespace onecopy::json {

// Members of the top-level object that become tables whatever their size, each with the fields to
// index. The name "" stands for a top-level list.
using IndexedLists = std::map<std::string, std::vector<std::string>, std::less<>>;

inline constexpr size_t kMaxItemBytes = size_t{1} << 30;

// Cuts any JSON text into chunks, in order, holding about `chunk_bytes` of it at a time. The
// top-level container becomes a table, and so does every container larger than a chunk, but for
// the records of an indexed list.
class Splitter {
 public:
  // The top-level container becomes table `root_table`, and later tables are numbered on from it.
  Splitter(TextSource& source, const IndexedLists& indexed, size_t chunk_bytes, uint32_t root_table);

  [[nodiscard]] const store::TableSpec& root() const { return *root_; }
  // Empty at the end. Throws SyntaxError.
  std::optional<Chunk> next();

 private:
  struct OpenTable {
    uint32_t number;
    std::shared_ptr<const store::TableSpec> spec;
  };

  [[nodiscard]] std::shared_ptr<const store::TableSpec> spec_for(uint8_t bracket,
                                                                 const std::string* name) const;
  [[nodiscard]] Bytes held() const { return window_.bytes(start_); }
  bool fill(size_t size);
  void drop(size_t count);
  bool drop_spaces();
  [[nodiscard]] bool is_root_object() const;
  [[nodiscard]] uint8_t closing_bracket() const;

  [[nodiscard]] Chunk copy(size_t size, bool is_delimited) const;
  Chunk cut(size_t size, bool is_delimited);
  Chunk cut_items(Boundary boundary);
  std::optional<Chunk> open_child(size_t size, bool only_if_indexed);
  void close_tables();

  TextSource& source_;
  const IndexedLists& indexed_;
  size_t chunk_bytes_;
  std::shared_ptr<const store::TableSpec> root_;
  std::vector<OpenTable> open_;
  uint32_t next_table_;

  // While a table is open, what is held begins with its opening bracket or one of its commas.
  Buffer window_;
  size_t start_ = 0;
  uint64_t offset_ = 0;
  bool at_closing_bracket_ = false;
  bool finished_ = false;
};

}  // namespace onecopy::json
