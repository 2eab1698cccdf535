#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>

#include "os/buffer.h"
#include "os/file.h"

namespace onecopy::json {

// A stream of bytes. `read` gives 0 only at the end.
class Stream {
 public:
  virtual ~Stream() = default;
  virtual size_t read(std::span<uint8_t> into) = 0;
};

// Appends the next piece of a file to `utf8`; an empty piece is the end. Throws an Error at invalid text.
using Transcoder = std::function<void(Bytes piece, Buffer& utf8)>;
// The transcoder for a file with these first bytes, or none if it is UTF-8.
using ChooseTranscoder = std::function<Transcoder(Bytes start)>;

// The text of a file as UTF-8 with no byte order mark, whether or not it is gzipped. One thread at a time.
class TextSource {
 public:
  // With an empty `choose_transcoder`, the file is taken to be UTF-8.
  TextSource(const File& file, const ChooseTranscoder& choose_transcoder);

  size_t read(std::span<uint8_t> into) { return text_->read(into); }
  // How much of the file has been read, for progress.
  [[nodiscard]] uint64_t file_position() const { return file_position_; }

 private:
  uint64_t file_position_ = 0;
  std::unique_ptr<Stream> text_;
};

// "line 3, column 7" for an offset into the text, counted as Python's json module counts.
std::string describe_position(TextSource& unread_text, uint64_t offset);

}  // namespace onecopy::json
