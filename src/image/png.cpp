#include <spng.h>
#include <zlib.h>

#include <algorithm>
#include <array>
#include <memory>
#include <new>
#include <vector>

#include "image/codecs.h"
#include "image/png_chunks.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

class PngReader {
 public:
  explicit PngReader(Bytes file)
      : unread_(file.first(std::min(file.size(), kPngSignatureBytes))), rest_(file.subspan(unread_.size())) {
    if (!context_) throw std::bad_alloc();
    check(spng_set_png_stream(context_.get(), read_critical_chunks, this));
    check(spng_get_ihdr(context_.get(), &header_));
  }
  ~PngReader() = default;
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;

  [[nodiscard]] Size size() const { return checked_size(header_.width, header_.height); }

  [[nodiscard]] PixelKind kind() const {
    if (header_.color_type == SPNG_COLOR_TYPE_INDEXED) return PixelKind::kPalette;
    const bool is_grey = header_.color_type == SPNG_COLOR_TYPE_GRAYSCALE ||
                         header_.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA;
    return is_grey ? PixelKind::kGrey : PixelKind::kRgb;
  }

  void read_rgb(Image& image) {
    image.resize(size());
    read_into({image.row(0), image.bytes()}, SPNG_FMT_RGB8);
  }

  [[nodiscard]] bool has_16_bits() const { return header_.bit_depth == 16; }

  // Tells whether all its bits are 0. Alpha does not count.
  [[nodiscard]] bool is_black() {
    std::vector<std::array<uint16_t, 4>> pixels(size().pixels());
    read_into({reinterpret_cast<uint8_t*>(pixels.data()), pixels.size() * sizeof(pixels[0])},
              SPNG_FMT_RGBA16);
    return std::ranges::all_of(pixels,
                               [](const auto& pixel) { return (pixel[0] | pixel[1] | pixel[2]) == 0; });
  }

  // Reads the values of a grey or palette image.
  void read_values(Image& image) {
    image.resize(size(), 1);
    const size_t bits_per_pixel =
        header_.bit_depth * (header_.color_type == SPNG_COLOR_TYPE_GRAYSCALE_ALPHA ? 2 : 1);
    if (bits_per_pixel == 8) return read_into({image.row(0), image.bytes()}, SPNG_FMT_RAW);
    const size_t stride = (header_.width * bits_per_pixel + 7) / 8;
    Buffer packed;
    packed.resize(stride * header_.height);
    read_into({packed.data(), packed.size()}, SPNG_FMT_RAW);
    for (int y = 0; y < image.size().height; ++y)
      unpack_row(packed.data() + y * stride, bits_per_pixel, image.row(y));
  }

 private:
  void unpack_row(const uint8_t* packed, size_t bits_per_pixel, uint8_t* values) const {
    const unsigned depth = header_.bit_depth;
    const unsigned highest = (1U << depth) - 1;
    // Tools save 8-bit grey in 2 or 4 bits only where spreading the values over 0 to 255 restores them.
    const bool is_spread = kind() == PixelKind::kGrey && (depth == 2 || depth == 4);
    const unsigned factor = is_spread ? 255 / highest : 1;
    for (size_t x = 0; x < header_.width; ++x) {
      const size_t bit = x * bits_per_pixel;
      const uint8_t* first = packed + bit / 8;
      const unsigned value =
          depth == 16 ? first[0] << 8 | first[1] : first[0] >> (8 - depth - bit % 8) & highest;
      if (value > 255)
        fail(Fault::kBadImage, "a label map's values must be from 0 to 255, but it has ", value);
      values[x] = uint8_t(value * factor);
    }
  }

  // Pillow passes over some faults that libspng does not, such as a wrong checksum.
  void read_into(std::span<uint8_t> pixels, int format) {
    const int status = spng_decode_image(context_.get(), pixels.data(), pixels.size(), format, 0);
    if (status != 0) throw Declined(Declined::kDamaged, message_of(status));
  }

  static std::string message_of(int status) {
    return concat("the PNG is damaged (", spng_strerror(status), ")");
  }

  static void check(int status) {
    if (status != 0) fail(Fault::kBadImage, message_of(status));
  }

  // Returns what libspng gets to see of a chunk.
  Bytes filtered(const PngChunk& chunk) {
    // These change no pixel here. libspng would refuse a file over a malformed one, and unpack text of any
    // size.
    const bool is_ancillary = !chunk.type().empty() && (chunk.type()[0] & 0x20) != 0;
    if (is_ancillary) return {};
    // Some programs write 256 colours whatever the depth, which libspng would refuse.
    const size_t palette_bytes = size_t{3} << std::min<int>(header_.bit_depth, 8);
    if (chunk.type() != "PLTE" || chunk.content().size() <= palette_bytes) return chunk.whole;
    palette_.resize(0);
    palette_.put(__builtin_bswap32(uint32_t(palette_bytes)));
    palette_.append(as_bytes(chunk.type()));
    palette_.append(chunk.content().first(palette_bytes));
    const Bytes summed = palette_.bytes(4);
    palette_.put(__builtin_bswap32(uint32_t(crc32(0, summed.data(), uInt(summed.size())))));
    return palette_.bytes();
  }

  static int read_critical_chunks(spng_ctx* /*context*/, void* reader, void* into, size_t count) {
    PngReader& self = *static_cast<PngReader*>(reader);
    for (auto* out = static_cast<uint8_t*>(into); count != 0;) {
      if (self.unread_.empty()) {
        if (self.rest_.empty()) return SPNG_IO_EOF;
        const PngChunk next = PngChunk::first_of(self.rest_);
        self.rest_ = self.rest_.subspan(next.whole.size());
        self.unread_ = self.filtered(next);
      }
      const size_t taken = std::min(count, self.unread_.size());
      out = std::copy_n(self.unread_.data(), taken, out);
      self.unread_ = self.unread_.subspan(taken);
      count -= taken;
    }
    return 0;
  }

  Bytes unread_;  // by libspng, of the current chunk
  Bytes rest_;
  Buffer palette_;  // a shortened chunk
  spng_ihdr header_{};
  std::unique_ptr<spng_ctx, decltype(&spng_ctx_free)> context_{spng_ctx_new(0), spng_ctx_free};
};

}  // namespace

ImageInfo probe_png(Bytes file) {
  const Size size = PngReader(file).size();
  return ImageInfo::of(size, png_orientation(file), "PNG");
}

Decoded decode_png(Bytes file, Rect region, Purpose purpose, Image& image) {
  PngReader reader(file);
  const PixelKind kind = purpose == Purpose::kLabelMap ? reader.kind() : PixelKind::kRgb;
  if (kind == PixelKind::kRgb) {
    reader.read_rgb(image);
    const auto is_zero = [](uint8_t value) { return value == 0; };
    if (reader.has_16_bits() && std::all_of(image.row(0), image.row(0) + image.bytes(), is_zero) &&
        !PngReader(file).is_black()) {
      fail(Fault::kBadImage,
           "it has 16 bits and no value over 255, so it would be all black in 8 bits (save it with 8 bits)");
    }
  } else {
    reader.read_values(image);
  }
  return {image.view().part(region), kind};
}

}  // namespace onecopy::image
