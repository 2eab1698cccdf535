// Windows and OS/2 bitmaps. No packaged library reads their run-length and bit-field forms.
#include <cstdlib>
#include <cstring>

#include "image/codecs.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

enum Compression : uint8_t { kNone, kRle8, kRle4, kBitFields };

constexpr size_t kFileHeader = 14;
constexpr uint32_t kOs2Header = 12;
constexpr uint32_t kWindowsHeader = 40;

template <typename... Parts>
[[noreturn]] void refuse_bmp(const Parts&... reason) {
  fail(Fault::kBadImage, "the BMP cannot be decoded (", reason..., ")");
}

class BmpReader {
 public:
  explicit BmpReader(Bytes file) : file_(file), header_(field<uint32_t>(kFileHeader)) {
    const bool is_os2 = header_ == kOs2Header;
    if (!is_os2 && (header_ < kWindowsHeader || header_ > 124)) refuse_bmp("a header of ", header_, " bytes");
    const int64_t width = is_os2 ? field<uint16_t>(18) : field<int32_t>(18);
    const int64_t height = is_os2 ? field<uint16_t>(20) : field<int32_t>(22);
    if (width <= 0 || height == 0) refuse_bmp("it claims ", width, " x ", height, " pixels");
    size_ = checked_size(width, std::abs(height));
    is_top_down_ = height < 0;
    bits_ = field<uint16_t>(is_os2 ? 24 : 28);
    compression_ = is_os2 ? uint32_t{kNone} : field<uint32_t>(30);
    const bool is_known =
        compression_ == kNone
            ? bits_ == 1 || bits_ == 4 || bits_ == 8 || bits_ == 16 || bits_ == 24 || bits_ == 32
            : (compression_ == kRle8 && bits_ == 8) || (compression_ == kRle4 && bits_ == 4) ||
                  (compression_ == kBitFields && (bits_ == 16 || bits_ == 32));
    if (!is_known) refuse_bmp(bits_, " bits a pixel with compression ", compression_);
  }

  [[nodiscard]] Size size() const { return size_; }

  void read_pixels(Image& image) {
    size_t at = field<uint32_t>(10);
    if (bits_ <= 8) at = std::max(at, read_palette());
    if (at < kFileHeader + header_) refuse_bmp("its pixels start within its header");
    if (compression_ == kRle8 || compression_ == kRle4) return read_runs(at, image);
    const size_t row_bytes = (size_t(size_.width) * bits_ + 7) / 8;
    const size_t stride = (row_bytes + 3) / 4 * 4;
    const uint8_t* line = take(at, stride * (size_.height - 1) + row_bytes);
    image.resize(size_);
    for (int y = 0; y < size_.height; ++y) {
      if (bits_ <= 8) {
        paint_indexed(line + y * stride, size_.width, row(image, y));
      } else {
        paint_direct(line + y * stride, row(image, y));
      }
    }
  }

 private:
  [[nodiscard]] const uint8_t* take(size_t at, size_t count) const {
    if (at > file_.size() || count > file_.size() - at) refuse_bmp("it is cut short");
    return file_.data() + at;
  }
  template <typename T>
  [[nodiscard]] T field(size_t at) const {
    return load<T>(take(at, sizeof(T)));
  }
  [[nodiscard]] uint8_t* row(const Image& image, int y) const {
    return image.row(is_top_down_ ? y : size_.height - 1 - y);
  }

  // Returns where the palette ends.
  size_t read_palette() {
    const size_t entry = header_ == kOs2Header ? 3 : 4;
    const size_t given = header_ == kOs2Header ? 0 : field<uint32_t>(46);
    const size_t count = given == 0 ? size_t{1} << bits_ : std::min(given, palette_.size());
    const uint8_t* bgr = take(kFileHeader + header_, count * entry);
    for (size_t i = 0; i < count; ++i, bgr += entry) palette_[i] = {bgr[2], bgr[1], bgr[0]};
    return kFileHeader + header_ + count * entry;
  }

  void paint(const uint8_t* indexes, size_t which, uint8_t* rgb) const {
    const size_t bit = which * bits_;
    std::memcpy(rgb, &palette_[indexes[bit / 8] >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1)], 3);
  }

  void paint_indexed(const uint8_t* indexes, int count, uint8_t* rgb) const {
    for (int x = 0; x < count; ++x, rgb += 3) paint(indexes, x, rgb);
  }

  void paint_direct(const uint8_t* line, uint8_t* rgb) const {
    const size_t step = bits_ / 8;
    for (size_t channel = 0; channel < 3; ++channel) {
      if (compression_ == kNone && bits_ != 16) {
        for (int x = 0; x < size_.width; ++x) rgb[x * 3 + channel] = line[x * step + 2 - channel];
        continue;
      }
      const uint64_t mask = compression_ == kBitFields
                                ? field<uint32_t>(kFileHeader + kWindowsHeader + 4 * channel)
                                : 0x7c00U >> 5 * channel;
      if (mask == 0) refuse_bmp("a colour has no bits");
      for (int x = 0; x < size_.width; ++x) {
        const uint32_t pixel = step == 2 ? load<uint16_t>(line + x * step) : load<uint32_t>(line + x * step);
        rgb[x * 3 + channel] = uint8_t((pixel & mask) * 255 / mask);
      }
    }
  }

  // Pairs of a count and an index. With the count 0, the second byte is a command.
  void read_runs(size_t at, Image& image) const {
    enum Command : uint8_t { kEndOfLine, kEndOfImage, kMove };
    image.resize(size_);
    for (size_t i = 0; i < size_.pixels(); ++i) std::memcpy(image.row(0) + i * 3, palette_.data(), 3);
    for (int x = 0, y = 0; y < size_.height && (y + 1 < size_.height || x < size_.width);) {
      const uint8_t* pair = take(at, 2);
      at += 2;
      const int count = pair[0] != 0 ? pair[0] : pair[1];
      const int fitting = std::min(count, size_.width - x);
      uint8_t* rgb = row(image, y) + size_t(x) * 3;
      if (pair[0] != 0) {
        for (int i = 0; i < fitting; ++i, rgb += 3) paint(pair + 1, i % (8 / bits_), rgb);
        x += fitting;
      } else if (pair[1] == kEndOfImage) {
        return;
      } else if (pair[1] == kEndOfLine) {
        x = 0;
        ++y;
      } else if (pair[1] == kMove) {
        x = std::min(x + field<uint8_t>(at), size_.width);
        y += field<uint8_t>(at + 1);
        at += 2;
      } else {
        const size_t bytes = (size_t(count) * bits_ + 7) / 8;
        paint_indexed(take(at, bytes), fitting, rgb);
        x += fitting;
        at += bytes + bytes % 2;
      }
    }
  }

  Bytes file_;
  uint32_t header_;
  Size size_;
  bool is_top_down_ = false;
  uint32_t bits_ = 0;
  uint32_t compression_ = kNone;
  std::array<Rgb, 256> palette_{};
};

}  // namespace

ImageInfo probe_bmp(Bytes file) { return {BmpReader(file).size()}; }

View decode_bmp(Bytes file, Rect region, Image& image) {
  BmpReader(file).read_pixels(image);
  return image.view().part(region);
}

}  // namespace onecopy::image
