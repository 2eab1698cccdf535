#include "image/png_chunks.h"

#include <zlib.h>

#include <algorithm>
#include <charconv>
#include <string>

#include "image/codecs.h"

namespace onecopy::image {
namespace {

constexpr std::array<std::string_view, 4> kMetadataTypes = {"eXIf", "tEXt", "zTXt", "iTXt"};

// Returns nothing if there is no `separator`.
std::string_view after(std::string_view text, char separator) {
  const size_t at = text.find(separator);
  return at == std::string_view::npos ? "" : text.substr(at + 1);
}

// Inflates as much as is sound, up to Pillow's limit for a text.
std::string inflated(std::string_view packed) {
  std::string text(size_t{1} << 20, '\0');
  uLongf size = text.size();
  uncompress(reinterpret_cast<Bytef*>(text.data()), &size, as_bytes(packed).data(), packed.size());
  text.resize(size);
  return text;
}

// Returns what follows the keyword and the settings of a text chunk.
std::string text_of(const PngChunk& chunk) {
  const std::string_view rest = after(as_text(chunk.content()), '\0');
  if (chunk.type() == "tEXt") return std::string(rest);
  if (rest.size() < 2) return "";
  if (chunk.type() == "zTXt") return inflated(rest.substr(1));
  const bool is_compressed = rest[0] != 0;
  // A language and a translated keyword come first.
  const std::string_view text = after(after(rest.substr(2), '\0'), '\0');
  return is_compressed ? inflated(text) : std::string(text);
}

// Reads ImageMagick's form: an empty line, a name, a length, and then lines of hexadecimal digits.
std::string raw_profile(std::string_view text) {
  std::string digits(after(after(after(text, '\n'), '\n'), '\n'));
  std::erase(digits, '\n');
  std::string bytes;
  for (size_t at = 0; at + 2 <= digits.size(); at += 2) {
    uint8_t byte = 0;
    if (std::from_chars(&digits[at], &digits[at + 2], byte, 16).ec != std::errc()) break;
    bytes += char(byte);
  }
  return bytes;
}

bool reaches_pixels(Bytes start) {
  for (Bytes rest = start.subspan(kPngSignatureBytes); !rest.empty();) {
    const PngChunk chunk = PngChunk::first_of(rest);
    if (chunk.type() == "IDAT") return true;
    rest = rest.subspan(chunk.whole.size());
  }
  return false;
}

}  // namespace

PngChunk PngChunk::first_of(Bytes rest) {
  if (rest.size() < kFrameBytes) return {rest};
  return {rest.first(std::min(rest.size(), kFrameBytes + __builtin_bswap32(load<uint32_t>(rest.data()))))};
}

std::string_view PngChunk::type() const {
  return whole.size() < kFrameBytes ? "" : as_text(whole.subspan(4, 4));
}

Bytes PngChunk::content() const {
  return whole.size() < kFrameBytes ? Bytes() : whole.subspan(8, whole.size() - kFrameBytes);
}

Orientation png_orientation(Bytes file) {
  Bytes exif;
  PngChunk exif_text;
  PngChunk xmp_text;
  for (Bytes rest = file.subspan(kPngSignatureBytes); !rest.empty();) {
    const PngChunk chunk = PngChunk::first_of(rest);
    rest = rest.subspan(chunk.whole.size());
    if (std::ranges::find(kMetadataTypes, chunk.type()) == kMetadataTypes.end()) continue;
    const std::string_view content = as_text(chunk.content());
    const std::string_view keyword = content.substr(0, content.find('\0'));
    if (chunk.type() == "eXIf") {
      if (exif.empty()) exif = chunk.content();
    } else if (keyword == "Raw profile type exif") {
      exif_text = chunk;
    } else if (keyword == "XML:com.adobe.xmp") {
      xmp_text = chunk;
    }
  }
  const std::string profile = raw_profile(text_of(exif_text));
  const bool is_seen_by_all = !exif.empty() && !as_text(exif).starts_with("Exif");
  return orientation_of(exif.empty() ? as_bytes(profile) : exif, as_bytes(text_of(xmp_text)), is_seen_by_all);
}

// Metadata may also follow the pixels. Chunks cannot be walked backwards, and walking all of them would
// read the whole file, so its end is searched for their types.
bool start_describes_png(Bytes start, const File& file) {
  if (!reaches_pixels(start)) return false;
  const uint64_t size = file.size();
  const size_t count = std::min<uint64_t>(size, size_t{32} << 10);
  Buffer end;
  end.extend(file.read_at(size - count, {end.room(count), count}));
  const auto is_at_end = [&](std::string_view type) {
    return as_text(end.bytes()).find(type) != std::string_view::npos;
  };
  return std::ranges::none_of(kMetadataTypes, is_at_end);
}

}  // namespace onecopy::image
