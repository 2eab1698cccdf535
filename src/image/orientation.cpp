#include "image/orientation.h"

#include <algorithm>
#include <cstring>

namespace onecopy::image {

int exif_orientation(Bytes tiff) {
  constexpr uint32_t kOrientationTag = 0x0112;
  constexpr uint32_t kLongType = 4;
  constexpr size_t kEntryBytes = 12;
  const bool big_endian = as_text(tiff).starts_with("MM");
  if (!big_endian && !as_text(tiff).starts_with("II")) return 1;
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
    const uint32_t value = read(at + 8, read(at + 2, 2) == kLongType ? 4 : 2);
    return value >= 1 && value <= 8 ? int(value) : 1;
  }
  return 1;
}

void turn_upright(const Image& stored, int orientation, Image& upright) {
  const Size size = upright_size(stored.size(), orientation);
  upright.resize(size);
  const bool from_right = orientation == 2 || orientation == 3 || orientation == 7 || orientation == 8;
  const bool from_bottom = orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  const ptrdiff_t last_column = ptrdiff_t(stored.size().width - 1) * 3;
  const uint8_t* corner =
      stored.row(from_bottom ? stored.size().height - 1 : 0) + (from_right ? last_column : 0);
  ptrdiff_t step_x = from_right ? -3 : 3;
  ptrdiff_t step_y = from_bottom ? -(last_column + 3) : last_column + 3;
  if (orientation >= 5) std::swap(step_x, step_y);

  // Strips keep the source rows of a quarter turn in the cache.
  constexpr int kStrip = 64;
  for (int left = 0; left < size.width; left += kStrip) {
    const int right = std::min(left + kStrip, size.width);
    for (int y = 0; y < size.height; ++y) {
      uint8_t* out = upright.row(y);
      for (ptrdiff_t x = left; x < right; ++x) std::memcpy(out + x * 3, corner + y * step_y + x * step_x, 3);
    }
  }
}

}  // namespace onecopy::image
