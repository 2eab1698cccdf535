#include "json/text_source.h"

#include <zlib.h>

#include <algorithm>
#include <new>
#include <utility>
#include <vector>

#include "json/utf8.h"
#include "os/buffer.h"
#include "os/error.h"

namespace onecopy::json {
namespace {

constexpr size_t kReadBytes = size_t{64} << 10;

class FileStream : public Stream {
 public:
  FileStream(const File& file, uint64_t& position) : file_(file), position_(position) {}
  size_t read(std::span<uint8_t> into) override {
    const size_t count = file_.read_at(position_, into);
    position_ += count;
    return count;
  }

 private:
  const File& file_;
  uint64_t& position_;
};

// Lets a reader look at bytes before it takes them.
class Lookahead : public Stream {
 public:
  explicit Lookahead(std::unique_ptr<Stream> source) : source_(std::move(source)) {}

  // At least `count` bytes, unless the stream ends first.
  Bytes peek(size_t count) {
    while (held_.size() - start_ < count) {
      Buffer rest;
      rest.append(held_.bytes(std::exchange(start_, 0)));
      const size_t added = source_->read({rest.room(kReadBytes), kReadBytes});
      rest.extend(added);
      held_ = std::move(rest);
      if (added == 0) break;
    }
    return held_.bytes(start_);
  }
  void drop(size_t count) { start_ += count; }

  size_t read(std::span<uint8_t> into) override {
    const size_t count = std::min(into.size(), held_.size() - start_);
    if (count == 0) return source_->read(into);
    std::copy_n(held_.data() + start_, count, into.data());
    drop(count);
    return count;
  }

 private:
  std::unique_ptr<Stream> source_;
  Buffer held_;
  size_t start_ = 0;
};

class GzipStream : public Stream {
 public:
  GzipStream(std::unique_ptr<Lookahead> source, const std::string& name)
      : source_(std::move(source)), name_(name) {
    if (inflateInit2(&zlib_, MAX_WBITS + 16) != Z_OK) throw std::bad_alloc();
  }
  ~GzipStream() override { inflateEnd(&zlib_); }
  GzipStream(const GzipStream&) = delete;
  GzipStream& operator=(const GzipStream&) = delete;

  size_t read(std::span<uint8_t> into) override {
    const auto room = uInt(std::min<size_t>(into.size(), 1 << 30));
    zlib_.next_out = into.data();
    zlib_.avail_out = room;
    while (zlib_.avail_out == room) {
      const Bytes input = source_->peek(1);
      if (between_members_ && input.empty()) break;
      if (between_members_ && input[0] == 0) {  // tape tools pad with zeros
        source_->drop(1);
        continue;
      }
      zlib_.next_in = const_cast<uint8_t*>(input.data());
      zlib_.avail_in = uInt(input.size());
      const int status = inflate(&zlib_, Z_NO_FLUSH);
      source_->drop(input.size() - zlib_.avail_in);
      consumed_ += input.size() - zlib_.avail_in;
      between_members_ = status == Z_STREAM_END;
      if (between_members_) {
        inflateReset(&zlib_);
      } else if (status != Z_OK) {
        fail(Fault::kBadInput, name_, ": byte ", consumed_, ": the gzip data is damaged (",
             zlib_.msg != nullptr ? zlib_.msg : "it ends early", "). Download or compress the file again.");
      }
    }
    return room - zlib_.avail_out;
  }

 private:
  std::unique_ptr<Lookahead> source_;
  const std::string& name_;
  z_stream zlib_{};
  uint64_t consumed_ = 0;
  bool between_members_ = false;
};

class TranscodedStream : public Stream {
 public:
  TranscodedStream(std::unique_ptr<Stream> source, Transcoder transcoder, const std::string& name)
      : source_(std::move(source)), transcoder_(std::move(transcoder)), name_(name) {}

  size_t read(std::span<uint8_t> into) override {
    while (start_ == utf8_.size() && !has_ended_) transcode_piece();
    const size_t count = std::min(into.size(), utf8_.size() - start_);
    std::copy_n(utf8_.data() + start_, count, into.data());
    start_ += count;
    return count;
  }

 private:
  static constexpr size_t kPieceBytes = size_t{1} << 20;

  void transcode_piece() {
    const Bytes piece = Bytes(piece_).first(source_->read(piece_));
    has_ended_ = piece.empty();
    utf8_.resize(0);
    start_ = 0;
    try {
      transcoder_(piece, utf8_);
    } catch (const Error& error) {
      fail(error.fault(), name_, ": ", error.what());
    }
  }

  std::unique_ptr<Stream> source_;
  Transcoder transcoder_;
  const std::string& name_;
  std::vector<uint8_t> piece_ = std::vector<uint8_t>(kPieceBytes);
  Buffer utf8_;
  size_t start_ = 0;  // of what is unread in `utf8_`
  bool has_ended_ = false;
};

}  // namespace

TextSource::TextSource(const File& file, const ChooseTranscoder& choose_transcoder) {
  auto bytes = std::make_unique<Lookahead>(std::make_unique<FileStream>(file, file_position_));
  if (as_text(bytes->peek(2)).starts_with("\x1f\x8b")) {
    bytes = std::make_unique<Lookahead>(std::make_unique<GzipStream>(std::move(bytes), file.name()));
  }
  const std::string_view start = as_text(bytes->peek(4)).substr(0, 4);
  if (Transcoder transcoder = choose_transcoder ? choose_transcoder(as_bytes(start)) : nullptr) {
    text_ = std::make_unique<TranscodedStream>(std::move(bytes), std::move(transcoder), file.name());
    return;
  }
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (start.starts_with(kByteOrderMark)) bytes->drop(kByteOrderMark.size());
  text_ = std::move(bytes);
}

std::string describe_position(TextSource& unread_text, uint64_t offset) {
  std::vector<uint8_t> piece(kReadBytes);
  uint64_t line = 1;
  uint64_t column = 1;
  while (offset > 0) {
    const size_t count = std::min<uint64_t>(unread_text.read(piece), offset);
    if (count == 0) break;
    offset -= count;
    for (const uint8_t byte : std::span(piece).first(count)) {
      if (byte == '\n') {
        ++line;
        column = 1;
      } else if (!is_continuation(byte)) {
        ++column;
      }
    }
  }
  return concat("line ", line, ", column ", column);
}

}  // namespace onecopy::json
