#include <webp/decode.h>

#include "image/codecs.h"
#include "image/orientation.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

[[noreturn]] void refuse_webp(const char* reason) {
  fail(Fault::kBadImage, "the WebP cannot be decoded (", reason, ")");
}

Size size_of(Bytes file) {
  WebPBitstreamFeatures features{};
  if (WebPGetFeatures(file.data(), file.size(), &features) != VP8_STATUS_OK)
    refuse_webp("its header is damaged");
  if (features.has_animation != 0) throw Declined(Declined::kUnsupported, "the WebP is an animation");
  return checked_size(features.width, features.height);
}

// Returns the content of the first chunk of this type, or nothing.
Bytes webp_chunk(Bytes file, std::string_view type) {
  constexpr size_t kFileHeader = 12;
  constexpr size_t kChunkHeader = 8;  // type and length
  for (size_t at = kFileHeader; at + kChunkHeader <= file.size();) {
    const size_t length = load<uint32_t>(&file[at + 4]);
    if (length > file.size() - at - kChunkHeader) break;
    if (as_text(file.subspan(at, 4)) == type) return file.subspan(at + kChunkHeader, length);
    at += kChunkHeader + length + length % 2;
  }
  return {};
}

}  // namespace

ImageInfo probe_webp(Bytes file) {
  // Older releases of OpenCV read no metadata of a WebP.
  const Orientation orientation = orientation_of(webp_chunk(file, "EXIF"), webp_chunk(file, "XMP "), false);
  return ImageInfo::of(size_of(file), orientation, "WEBP");
}

// Only the extended form has metadata, and keeps it after the pixels.
bool start_describes_webp(Bytes start, const File& /*file*/) {
  return as_text(start).substr(12, 4) != "VP8X";
}

Decoded decode_webp(Bytes file, Rect region, Purpose /*purpose*/, Image& image) {
  image.resize(size_of(file));
  if (WebPDecodeRGBInto(file.data(), file.size(), image.row(0), image.bytes(), image.size().width * 3) ==
      nullptr) {
    refuse_webp("it is damaged or cut short");
  }
  return {image.view().part(region)};
}

}  // namespace onecopy::image
