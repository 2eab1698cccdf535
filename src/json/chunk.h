#pragma once

#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>

#include "os/buffer.h"
#include "store/encoder.h"

namespace onecopy::json {

// Some whole items of one container, which a thread can parse with nothing else.
struct Chunk {
  uint32_t table = 0;
  std::shared_ptr<const store::TableSpec> spec;
  int depth = 0;  // containers open around the items

  // The items with the delimiters on both sides, such as `[1, 2,` or `, "a": 3}`, then kPadding
  // bytes of room. At the end of the file the last delimiter is missing.
  Buffer text;
  uint64_t offset = 0;  // of the text's first byte in the whole text
  bool is_delimited = true;

  // If set, the only item is a container too large for a chunk. The text stops at its opening
  // bracket, and its items come in later chunks, as rows of this new table.
  uint32_t child_table = 0;
  std::shared_ptr<const store::TableSpec> child_spec;
};

// Text that is not JSON, or is past a limit. The importer adds the file, line and column.
class SyntaxError : public std::runtime_error {
 public:
  SyntaxError(uint64_t offset, const std::string& message) : std::runtime_error(message), offset_(offset) {}
  [[nodiscard]] uint64_t offset() const { return offset_; }

 private:
  uint64_t offset_;
};

constexpr bool is_space(uint8_t byte) { return byte == ' ' || byte == '\n' || byte == '\r' || byte == '\t'; }
// The text must end in something else, as a padded one does.
inline const uint8_t* skip_spaces(const uint8_t* at) {
  while (*at <= ' ' && is_space(*at)) ++at;
  return at;
}

// Throws "expected <what>, found <the start of rest>", with the likely fix.
[[noreturn]] void fail_expecting(uint64_t offset, const std::string& what, Bytes rest);

}  // namespace onecopy::json
