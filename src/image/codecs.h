// These native decoders are behind decode.h. Each has three functions:
//
//   probe_*            reads the headers
//   start_describes_*  whether probing the `start` of `file` either throws or equals probing all of it
//   decode_*           gives a view of `region`, in pixels that it puts into `image`
#pragma once

#include <optional>
#include <string>

#include "image/decode.h"
#include "os/error.h"

namespace onecopy::image {

enum class Purpose : uint8_t { kRgb, kLabelMap };

// For a label map, grey values and palette indices stay as they are, in one channel.
enum class PixelKind : uint8_t { kGrey, kPalette, kRgb };

struct Decoded {
  View pixels;
  PixelKind kind = PixelKind::kRgb;
  std::string warning{};  // NOLINT(readability-redundant-member-init): so that it may be left out
};

// A native decoder does not read this file, but the fallback may.
class Declined : public Error {
 public:
  enum Reason : uint8_t { kUnsupported, kDamaged };

  Declined(Reason reason, const std::string& message) : Error(Fault::kBadImage, message), reason_(reason) {}
  [[nodiscard]] Reason reason() const noexcept { return reason_; }

 private:
  Reason reason_;
};

ImageInfo probe_jpeg(Bytes file);
bool start_describes_jpeg(Bytes start, const File& file);
Decoded decode_jpeg(Bytes file, Rect region, Purpose purpose, Image& image);
// Tells whether libjpeg would decode all of it without an error, as an image of that size. It has one scan of
// Huffman codes, which ends and holds no stray marker. Other damage there leads only to warnings.
bool is_plain_jpeg(Bytes file, Size size, int channels);
// Returns a number for the subsampling of a plain JPEG whose pixels a GPU's hardware is known to get right,
// and otherwise nothing. The hardware reports success for a file that is cut short, or that stores RGB.
std::optional<int> subsampling_for_hardware(Bytes file);
// Tells whether libjpeg reads all of it without any error or warning. This takes about half of a decode.
bool is_flawless_jpeg(Bytes file);
// Decodes as RGB, at 1/2, 1/4 or 1/8 of each side, rounded up. `region` is in those pixels.
Decoded decode_reduced_jpeg(Bytes file, int reduction, Rect region, Image& image);

ImageInfo probe_png(Bytes file);
bool start_describes_png(Bytes start, const File& file);
Decoded decode_png(Bytes file, Rect region, Purpose purpose, Image& image);

ImageInfo probe_webp(Bytes file);
bool start_describes_webp(Bytes start, const File& file);
Decoded decode_webp(Bytes file, Rect region, Purpose purpose, Image& image);

}  // namespace onecopy::image
