#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>

#include "os/file.h"

namespace onecopy::json {

// A stream of bytes. `read` gives 0 only at the end; `into` has room for 16 bytes or more.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual size_t read(std::span<uint8_t> into) = 0;
};

// The text of a file as UTF-8 with no byte order mark, whether it was saved as UTF-8, UTF-16 or
// UTF-32, and whether or not it is gzipped. One thread at a time.
class TextSource {
 public:
  explicit TextSource(const File& file);

  size_t read(std::span<uint8_t> into) { return text_->read(into); }
  // How much of the file has been read, for progress.
  [[nodiscard]] uint64_t file_position() const { return file_position_; }

 private:
  uint64_t file_position_ = 0;
  std::unique_ptr<Stream> text_;
};

// "line 3, column 7" for an offset into the text, counted as Python's json module counts.
std::string describe_position(const File& file, uint64_t offset);

}  // namespace onecopy::json
