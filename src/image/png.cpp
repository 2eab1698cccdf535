#include <spng.h>

#include <algorithm>
#include <memory>
#include <new>

#include "image/codecs.h"
#include "image/orientation.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

constexpr size_t kSignature = 8;
constexpr size_t kFrame = 12;  // of a chunk: its length, type and checksum

// The whole chunk that `rest` starts with, or all of `rest` if that is cut short.
Bytes first_chunk(Bytes rest) {
  if (rest.size() < kFrame) return rest;
  return rest.first(std::min(rest.size(), kFrame + __builtin_bswap32(load<uint32_t>(rest.data()))));
}

class PngReader {
 public:
  explicit PngReader(Bytes file)
      : chunk_(file.first(std::min(file.size(), kSignature))), rest_(file.subspan(chunk_.size())) {
    if (!context_) throw std::bad_alloc();
    check(spng_set_png_stream(context_.get(), read_critical_chunks, this));
  }
  ~PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  Size size() {
    spng_ihdr header{};
    check(spng_get_ihdr(context_.get(), &header));
    return checked_size(header.width, header.height);
  }

  void read_pixels(Image& image) {
    check(spng_decode_image(context_.get(), image.row(0), image.size().pixels() * 3, SPNG_FMT_RGB8, 0));
  }

 private:
  static void check(int status) {
    if (status != 0) fail(Fault::kBadImage, "the PNG cannot be decoded (", spng_strerror(status), ")");
  }

  // The others, whose types start in lower case, change no pixel here. libspng would refuse a file
  // over a malformed one, and unpack text of any size.
  static int read_critical_chunks(spng_ctx* /*context*/, void* reader, void* into, size_t count) {
    PngReader& self = *static_cast<PngReader*>(reader);
    for (auto* out = static_cast<uint8_t*>(into); count != 0;) {
      if (self.chunk_.empty()) {
        if (self.rest_.empty()) return SPNG_IO_EOF;
        const Bytes next = first_chunk(self.rest_);
        self.rest_ = self.rest_.subspan(next.size());
        if (next.size() < kFrame || (next[4] & 0x20) == 0) self.chunk_ = next;
      }
      const size_t taken = std::min(count, self.chunk_.size());
      out = std::copy_n(self.chunk_.data(), taken, out);
      self.chunk_ = self.chunk_.subspan(taken);
      count -= taken;
    }
    return 0;
  }

  Bytes chunk_;  // what libspng has yet to read of the current one
  Bytes rest_;
  std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> context_{spng_ctx_new(0), spng_ctx_free};
};

int png_orientation(Bytes file) {
  for (Bytes rest = file.subspan(kSignature); rest.size() >= kFrame;) {
    const Bytes chunk = first_chunk(rest);
    if (as_text(chunk.subspan(4, 4)) == "eXIf")
      return exif_orientation(chunk.subspan(8, chunk.size() - kFrame));
    rest = rest.subspan(chunk.size());
  }
  return 1;
}

}  // namespace

ImageInfo probe_png(Bytes file) { return {PngReader(file).size(), png_orientation(file)}; }

View decode_png(Bytes file, Rect region, Image& image) {
  PngReader reader(file);
  image.resize(reader.size());
  reader.read_pixels(image);
  return image.view().part(region);
}

}  // namespace onecopy::image
