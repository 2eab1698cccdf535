#include "image/decode.h"

#include "image/codecs.h"
#include "image/orientation.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

struct Codec {
  ImageInfo (*probe)(Bytes);
  View (*decode)(Bytes, Rect, Image&);
};

const char* describe_unknown(std::string_view start) {
  if (start.empty()) return "an empty file";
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
  if (start.starts_with("RIFF") && start.find("WEBP", 8) == 8) return {probe_webp, decode_webp};
  if (start.starts_with("BM")) return {probe_bmp, decode_bmp};
  fail(Fault::kBadImage, "expected a JPEG, PNG, WebP or BMP image, found ", describe_unknown(start));
}

}  // namespace

Size checked_size(int64_t width, int64_t height) {
  if (width > kMaxSide || height > kMaxSide || width * height > kMaxPixels) {
    fail(Fault::kBadImage, width, " x ", height, " pixels is past the limit of ", kMaxPixels, " pixels and ",
         kMaxSide, " a side");
  }
  return {int(width), int(height)};
}

void read_image_file(const std::string& path, Buffer& content) {
  constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;
  const File file(path);
  const uint64_t size = file.size();
  if (size > kMaxFileBytes) fail(Fault::kBadImage, "its ", size, " bytes are past the limit of 1 GiB");
  content.resize(0);
  content.extend(file.read_at(0, {content.room(size), size}));
}

ImageInfo probe(Bytes file) { return codec_for(file).probe(file); }

View Decoder::decode(Bytes file, const ImageInfo& info, Rect region) {
  const View stored = codec_for(file).decode(file, as_stored(region, info.size, info.orientation), stored_);
  if (info.orientation == 1) return stored;
  turn_upright(stored, info.orientation, upright_);
  return upright_.view();
}

}  // namespace onecopy::image
