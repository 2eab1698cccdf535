#include "image/decode.h"

#include <optional>

#include "image/codecs.h"
#include "image/fallback.h"
#include "image/orientation.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

const FallbackDecoder* installed_fallback = nullptr;

const FallbackDecoder& fallback() {
  if (installed_fallback == nullptr) fail(Fault::kBadImage, "expected a sound JPEG, PNG or still WebP image");
  return *installed_fallback;
}

struct Codec {
  ImageInfo (*probe)(Bytes);
  bool (*start_describes)(Bytes, const File&);
  Decoded (*decode)(Bytes, Rect, Purpose, Image&);
};

std::optional<Codec> native_codec(Bytes file) {
  const std::string_view start = as_text(file).substr(0, 12);
  if (start.starts_with("\xff\xd8\xff")) return Codec{probe_jpeg, start_describes_jpeg, decode_jpeg};
  if (start.starts_with("\x89PNG")) return Codec{probe_png, start_describes_png, decode_png};
  if (start.starts_with("RIFF") && start.find("WEBP", 8) == 8)
    return Codec{probe_webp, start_describes_webp, decode_webp};
  return std::nullopt;
}

void read_start(const File& file, uint64_t count, Buffer& content) {
  content.resize(0);
  content.extend(file.read_at(0, {content.room(count), count}));
}

void read_whole(const File& file, Buffer& content) {
  const uint64_t size = file.size();
  check_file_size(size);
  read_start(file, size, content);
}

Decoded decode_by_fallback(Bytes file, Size size, Rect region, Purpose purpose, Image& image) {
  const PixelKind kind = fallback().decode(file, purpose, image);
  if (image.size() != size) {
    fail(Fault::kBadImage, "its header says ", size.width, " x ", size.height, " pixels, but it holds ",
         image.size().width, " x ", image.size().height);
  }
  return {image.view().part(region), kind};
}

Decoded decode_as_stored(Bytes file, Size size, Rect region, Purpose purpose, Image& image) {
  std::optional<Declined> damage;
  try {
    if (const auto codec = native_codec(file)) return codec->decode(file, region, purpose, image);
  } catch (const Declined& declined) {
    if (declined.reason() == Declined::kDamaged) damage = declined;
  }
  if (!damage) return decode_by_fallback(file, size, region, purpose, image);
  try {
    Decoded decoded = decode_by_fallback(file, size, region, purpose, image);
    decoded.warning = damage->what();
    return decoded;
  } catch (const Error&) {
    fail(Fault::kBadImage, damage->what());
  }
}

Decoded decode_rgb(Bytes file, const ImageInfo& info, Rect region, Image& image) {
  if (info.reduction != 1) return decode_reduced_jpeg(file, info.reduction, region, image);
  return decode_as_stored(file, info.size, region, Purpose::kRgb, image);
}

[[noreturn]] void refuse_color(Rgb color, const LabelColors& colors) {
  fail(Fault::kBadImage, "the mask has the colour (", int{color[0]}, ", ", int{color[1]}, ", ", int{color[2]},
       "), ",
       colors.is_empty() ? "and there is no colour list (pass one as classes=)"
                         : "which is not in the colour list");
}

}  // namespace

void set_fallback_decoder(const FallbackDecoder& fallback) { installed_fallback = &fallback; }

void read_image_file(const std::string& path, Buffer& content) { read_whole(File(path), content); }

ImageInfo probe(Bytes file) {
  try {
    if (const auto codec = native_codec(file)) return codec->probe(file);
  } catch (const Declined&) {  // NOLINT(bugprone-empty-catch): the fallback has the last word
  }
  ImageInfo info = fallback().probe(file);
  info.has_disputed_orientation = info.orientation != 1;
  return info;
}

ImageInfo probe_file(const std::string& path) {
  // Most headers fit in the first, and a camera's, with its thumbnail, in the second.
  constexpr std::array<size_t, 2> kStarts = {size_t{4} << 10, size_t{128} << 10};
  const File file(path);
  Buffer content;
  for (const size_t count : kStarts) {
    read_start(file, count, content);
    const auto codec = native_codec(content.bytes());
    if (!codec) return fallback().probe_file(path);
    if (content.size() < count) return probe(content.bytes());
    try {
      if (codec->start_describes(content.bytes(), file)) return codec->probe(content.bytes());
    } catch (const Error&) {  // NOLINT(bugprone-empty-catch): the header may be longer
    }
  }
  read_whole(file, content);
  return probe(content.bytes());
}

View Decoder::decode(Bytes file, const ImageInfo& info, Rect region, Image& memory) {
  warning_.clear();
  const bool is_final = info.orientation == 1 && info.can_reduce;
  const Rect stored_region = as_stored(region, info.size, info.orientation);
  Decoded stored = decode_rgb(file, info, stored_region, is_final ? memory : stored_);
  warning_ = std::move(stored.warning);
  return made_upright(stored.pixels, info.orientation);
}

void Decoder::decode_into(Bytes file, const ImageInfo& info, Image& out) {
  warning_.clear();
  const bool is_upright = info.orientation == 1;
  Decoded stored = decode_rgb(file, info, Rect::of(info.size), is_upright ? out : stored_);
  warning_ = std::move(stored.warning);
  if (!is_upright) turn_upright(stored.pixels, info.orientation, out);
}

View Decoder::decode_label_map(Bytes file, const ImageInfo& info, const LabelColors& colors, Rect region) {
  warning_.clear();
  const View labels = labels_as_stored(file, info.size, colors);
  return made_upright(labels.part(as_stored(region, info.size, info.orientation)), info.orientation);
}

View Decoder::labels_as_stored(Bytes file, Size size, const LabelColors& colors) {
  Decoded stored = decode_as_stored(file, size, Rect::of(size), Purpose::kLabelMap, stored_);
  warning_ = std::move(stored.warning);
  if (stored.kind == PixelKind::kRgb) {
    if (const auto unlisted = colors.to_labels(stored.pixels, labels_)) refuse_color(*unlisted, colors);
    return labels_.view();
  }
  if (stored.kind == PixelKind::kPalette && !colors.is_empty()) {
    const View rgb = decode_as_stored(file, size, Rect::of(size), Purpose::kRgb, palette_colors_).pixels;
    const bool has_unlisted_color = colors.to_labels(rgb, labels_).has_value();
    if (!has_unlisted_color) return labels_.view();
  }
  return colors.values_as_labels(stored.pixels, labels_);
}

View Decoder::made_upright(const View& stored, int orientation) {
  if (orientation == 1) return stored;
  turn_upright(stored, orientation, upright_);
  return upright_.view();
}

}  // namespace onecopy::image
