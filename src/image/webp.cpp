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
  if (features.has_animation != 0) refuse_webp("it is an animation: save one frame of it");
  return checked_size(features.width, features.height);
}

int webp_orientation(Bytes file) {
  constexpr size_t kFileHeader = 12;
  constexpr size_t kChunkHeader = 8;  // type and length
  for (size_t at = kFileHeader; at + kChunkHeader <= file.size();) {
    const size_t length = load<uint32_t>(&file[at + 4]);
    if (length > file.size() - at - kChunkHeader) break;
    if (as_text(file.subspan(at, 4)) == "EXIF")
      return exif_orientation(file.subspan(at + kChunkHeader, length));
    at += kChunkHeader + length + length % 2;
  }
  return 1;
}

}  // namespace

ImageInfo probe_webp(Bytes file) { return {size_of(file), webp_orientation(file)}; }

View decode_webp(Bytes file, Rect region, Image& image) {
  image.resize(size_of(file));
  if (WebPDecodeRGBInto(file.data(), file.size(), image.row(0), image.size().pixels() * 3,
                        image.size().width * 3) == nullptr) {
    refuse_webp("it is damaged or cut short");
  }
  return image.view().part(region);
}

}  // namespace onecopy::image
