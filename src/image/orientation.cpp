#include "image/orientation.h"

#include <algorithm>
#include <cstring>
#include <optional>

namespace onecopy::image {
namespace {

// These tell where in the stored pixels the upright image starts, and whether its rows are their columns.
bool starts_right(int orientation) { return orientation == 2 || orientation == 3 || orientation >= 7; }
bool starts_below(int orientation) {
  return orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
}
bool is_transposed(int orientation) { return orientation >= 5; }

struct ExifEntry {
  uint32_t value;
  bool is_standard;  // whether it is one 16-bit number, after a sound header
};

std::optional<ExifEntry> exif_orientation(Bytes tiff) {
  constexpr uint32_t kTiffMagic = 42;
  constexpr uint32_t kShortType = 3;
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  if (tiff.size() > 6 && as_text(tiff).starts_with("Exif")) tiff = tiff.subspan(6);
  const bool big_endian = as_text(tiff).starts_with("MM");
  if (!big_endian && !as_text(tiff).starts_with("II")) return std::nullopt;
  const auto read = [&](size_t at, size_t size) {
    uint32_t value = 0;
    if (at + size > tiff.size()) return value;
    for (size_t i = 0; i < size; ++i) value = value << 8 | tiff[at + (big_endian ? i : size - 1 - i)];
    return value;
  };
  const size_t directory = read(4, 4);
  for (size_t entry = 0, count = read(directory, 2); entry < count; ++entry) {
    const size_t at = directory + 2 + entry * kEntryBytes;
    if (read(at, 2) != kOrientationTag) continue;
    const uint32_t type = read(at + 2, 2);
    return ExifEntry{read(at + 8, type == kLongType ? 4 : 2),
                     read(2, 2) == kTiffMagic && type == kShortType && read(at + 4, 4) == 1};
  }
  return std::nullopt;
}

// XMP writes a property as an attribute or as an element.
std::optional<uint32_t> xmp_orientation(Bytes xmp) {
  const std::string_view text = as_text(xmp);
  for (const std::string_view start : {"tiff:Orientation=\"", "tiff:Orientation>"}) {
    const size_t at = text.find(start);
    if (at != std::string_view::npos && at + start.size() < text.size()) return text[at + start.size()] - '0';
  }
  return std::nullopt;
}

template <int kChannels>
void turn_pixels(const View& stored, int orientation, const Surface& upright) {
  const Size size = upright.size;
  const uint8_t* corner = stored.row(starts_below(orientation) ? stored.size.height - 1 : 0) +
                          (starts_right(orientation) ? stored.row_bytes() - kChannels : 0);
  ptrdiff_t step_x = starts_right(orientation) ? -kChannels : kChannels;
  ptrdiff_t step_y = ptrdiff_t(stored.stride) * (starts_below(orientation) ? -1 : 1);
  if (is_transposed(orientation)) std::swap(step_x, step_y);

  // Strips keep the source rows of a quarter turn in the cache.
  constexpr int kStrip = 64;
  for (int left = 0; left < size.width; left += kStrip) {
    const int right = std::min(left + kStrip, size.width);
    for (int y = 0; y < size.height; ++y) {
      uint8_t* out = upright.row(y);
      for (ptrdiff_t x = left; x < right; ++x)
        std::memcpy(out + x * kChannels, corner + y * step_y + x * step_x, kChannels);
    }
  }
}

}  // namespace

Orientation orientation_of(Bytes exif, Bytes xmp, bool is_seen_by_all) {
  const auto valid = [](uint32_t value) { return value >= 1 && value <= 8 ? int(value) : 1; };
  const int by_xmp = valid(xmp_orientation(xmp).value_or(1));
  const std::optional<ExifEntry> entry = exif_orientation(exif);
  if (!entry) return {by_xmp, by_xmp != 1};
  const int value = valid(entry->value);
  // A library that misses the entry leaves the image as it is, or goes by XMP.
  return {value, !(entry->is_standard && is_seen_by_all) && (value != 1 || by_xmp != 1)};
}

Rect as_stored(Rect region, Size stored, int orientation) {
  if (is_transposed(orientation)) std::swap(region.x, region.y);
  return {starts_right(orientation) ? region.x.mirrored(stored.width) : region.x,
          starts_below(orientation) ? region.y.mirrored(stored.height) : region.y};
}

Size lacking_at_start(Size stored, int orientation, int reduction) {
  const int columns = starts_right(orientation) ? (reduction - stored.width % reduction) % reduction : 0;
  const int rows = starts_below(orientation) ? (reduction - stored.height % reduction) % reduction : 0;
  return is_transposed(orientation) ? Size{rows, columns} : Size{columns, rows};
}

void turn_upright(const View& stored, int orientation, Image& upright) {
  const auto [width, height] = stored.size;
  upright.resize(is_transposed(orientation) ? Size{height, width} : stored.size, stored.channels);
  (stored.channels == 1 ? turn_pixels<1> : turn_pixels<3>)(stored, orientation, upright.surface());
}

void transpose(const View& source, const Surface& out) {
  (source.channels == 1 ? turn_pixels<1> : turn_pixels<3>)(source, 5, out);
}

}  // namespace onecopy::image
