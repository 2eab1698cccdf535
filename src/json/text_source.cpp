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

using std::string_view_literals::operator""sv;  // NOLINT(misc-unused-using-decls)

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

struct Encoding {
  size_t unit_bytes;
  bool big_endian;
  size_t mark_bytes;
};

// Without a mark, the zero bytes tell: JSON begins with an ASCII character.
Encoding detect_encoding(std::string_view start) {
  if (start.starts_with("\xff\xfe\0\0"sv)) return {4, false, 4};
  if (start.starts_with("\0\0\xfe\xff"sv)) return {4, true, 4};
  if (start.starts_with("\xff\xfe")) return {2, false, 2};
  if (start.starts_with("\xfe\xff")) return {2, true, 2};
  if (start.starts_with("\xef\xbb\xbf")) return {1, false, 3};
  if (start.size() >= 2 && start[0] == 0) return {start[1] == 0 ? 4U : 2U, true, 0};
  if (start.size() >= 2 && start[1] == 0) return {start.substr(2).starts_with("\0\0"sv) ? 4U : 2U, false, 0};
  return {1, false, 0};
}

class WideTextStream : public Stream {
 public:
  WideTextStream(std::unique_ptr<Lookahead> source, Encoding encoding)
      : source_(std::move(source)), encoding_(encoding) {}

  size_t read(std::span<uint8_t> into) override {
    const size_t step = encoding_.unit_bytes;
    uint8_t* out = into.data();
    while (out + 4 <= into.data() + into.size()) {
      const Bytes input = source_->peek(4);
      if (input.empty()) break;
      uint32_t code = input.size() < step ? UINT32_MAX : unit(input.data());
      source_->drop(std::min(step, input.size()));
      if (step == 2 && is_high_surrogate(code) && input.size() >= 4 && is_low_surrogate(unit(&input[2]))) {
        code = join_surrogates(code, unit(&input[2]));
        source_->drop(2);
      }
      if (code <= 0x10ffff) {
        out = put_utf8(out, code);
      } else {
        *out++ = 0xff;  // never valid, so the parser reports this very place
      }
    }
    return out - into.data();
  }

 private:
  uint32_t unit(const uint8_t* bytes) const {
    uint32_t code = 0;
    for (size_t i = 0; i < encoding_.unit_bytes; ++i) {
      code = code << 8 | bytes[encoding_.big_endian ? i : encoding_.unit_bytes - 1 - i];
    }
    return code;
  }

  std::unique_ptr<Lookahead> source_;
  Encoding encoding_;
};

}  // namespace

TextSource::TextSource(const File& file) {
  auto bytes = std::make_unique<Lookahead>(std::make_unique<FileStream>(file, file_position_));
  if (as_text(bytes->peek(2)).starts_with("\x1f\x8b")) {
    bytes = std::make_unique<Lookahead>(std::make_unique<GzipStream>(std::move(bytes), file.name()));
  }
  const Encoding encoding = detect_encoding(as_text(bytes->peek(4)));
  bytes->drop(encoding.mark_bytes);
  if (encoding.unit_bytes == 1) {
    text_ = std::move(bytes);
  } else {
    text_ = std::make_unique<WideTextStream>(std::move(bytes), encoding);
  }
}

std::string describe_position(const File& file, uint64_t offset) {
  TextSource source(file);
  std::vector<uint8_t> piece(kReadBytes);
  uint64_t line = 1;
  uint64_t column = 1;
  while (offset > 0) {
    const size_t count = std::min<uint64_t>(source.read(piece), offset);
    if (count == 0) break;
    offset -= count;
    for (const uint8_t byte : std::span(piece).first(count)) {
      line += uint64_t(byte == '\n');
      column = byte == '\n' ? 1 : column + uint64_t(!is_continuation(byte));
    }
  }
  return concat("line ", line, ", column ", column);
}

}  // namespace onecopy::json
