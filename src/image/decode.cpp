#include "image/decode.h"

#include "image/codecs.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

struct Codec {
  ImageInfo (*probe)(Bytes);
  void (*decode)(Bytes, Image&);
};

const char* describe_unknown(std::string_view start) {
  if (start.empty()) return "an empty file";
  if (start.starts_with("RIFF") && start.find("WEBP") == 8) return "a WebP image";
  if (start.starts_with("BM")) return "a BMP image";
  if (start.starts_with("GIF8")) return "a GIF image";
  if (start.starts_with("II*") || start.starts_with("MM")) return "a TIFF image";
  if (start.find("ftyp") == 4) return "a HEIF or AVIF image, or a video";
  if (start.starts_with("version https://git-lfs")) return "a Git LFS pointer (run `git lfs pull`)";
  if (start.starts_with("<")) return "a web page or XML";
  return "something else";
}

Codec codec_for(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 32);
  if (start.starts_with("\xff\xd8\xff")) return {probe_jpeg, decode_jpeg};
  if (start.starts_with("\x89PNG")) return {probe_png, decode_png};
  fail(Fault::kBadImage, "expected a JPEG or PNG image, found ", describe_unknown(start));
}

}  // namespace

Size checked_size(int64_t width, int64_t height) {
  if (width > kMaxSide || height > kMaxSide || width * height > kMaxPixels) {
    fail(Fault::kBadImage, width, " x ", height, " pixels is past the limit of ", kMaxPixels, " pixels and ",
         kMaxSide, " a side");
  }
  return {int(width), int(height)};
}

ImageInfo probe(Bytes file) { return codec_for(file).probe(file); }

void decode(Bytes file, Image& image) { codec_for(file).decode(file, image); }

}  // namespace onecopy::image
