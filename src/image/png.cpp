#include <spng.h>

#include <memory>
#include <new>

#include "image/codecs.h"
#include "image/orientation.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

class PngReader {
 public:
  explicit PngReader(Bytes file) {
    if (!context_) throw std::bad_alloc();
    // Text chunks are compressed, and may claim any size.
    check(spng_set_chunk_limits(context_.get(), size_t{64} << 20, size_t{128} << 20));
    check(spng_set_png_buffer(context_.get(), file.data(), file.size()));
  }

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

  std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> context_{spng_ctx_new(0), spng_ctx_free};
};

// The eXIf chunk may follow the pixels, where libspng reaches it only by decoding them.
int orientation_of(Bytes file) {
  constexpr size_t kSignature = 8;
  constexpr size_t kFrame = 12;  // length, type and checksum
  for (size_t at = kSignature; at + kFrame <= file.size();) {
    const size_t length = __builtin_bswap32(load<uint32_t>(&file[at]));
    if (length > file.size() - at - kFrame) break;
    if (as_text(file.subspan(at + 4, 4)) == "eXIf") return exif_orientation(file.subspan(at + 8, length));
    at += length + kFrame;
  }
  return 1;
}

}  // namespace

ImageInfo probe_png(Bytes file) { return {PngReader(file).size(), orientation_of(file)}; }

View decode_png(Bytes file, Rect region, Image& image) {
  PngReader reader(file);
  image.resize(reader.size());
  reader.read_pixels(image);
  return image.view().part(region);
}

}  // namespace onecopy::image
