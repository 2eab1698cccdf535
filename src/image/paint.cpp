#include "image/paint.h"

#include <cstring>

namespace onecopy::image {
namespace {

template <size_t kChannels>
void pick_row(const uint8_t* source, std::span<const int> columns, const Rgb& fill, uint8_t* out) {
  for (const int x : columns) {
    std::memcpy(out, x < 0 ? fill.data() : source + x * kChannels, kChannels);
    out += kChannels;
  }
}

}  // namespace

void repeat(const uint8_t* unit, size_t unit_bytes, uint8_t* out, size_t bytes) {
  if (bytes == 0) return;
  if (std::all_of(unit, unit + unit_bytes, [&](uint8_t byte) { return byte == unit[0]; })) {
    std::memset(out, unit[0], bytes);
    return;
  }
  std::memcpy(out, unit, unit_bytes);
  for (size_t done = unit_bytes; done < bytes; done *= 2)
    std::memcpy(out + done, out, std::min(done, bytes - done));
}

void copy(const View& source, const Surface& out) {
  for (int y = 0; y < out.size.height; ++y) std::memcpy(out.row(y), source.row(y), out.row_bytes());
}

void copy_where(const View& source, const View& mask, const Surface& out) {
  for (int y = 0; y < out.size.height; ++y) {
    const uint8_t* bits = mask.row(y);
    const uint8_t* end = bits + out.size.width;
    for (const uint8_t* run = bits; run != end;) {
      run = std::find_if(run, end, [](uint8_t bit) { return bit != 0; });
      const size_t at = (run - bits) * out.channels;
      run = std::find(run, end, 0);
      std::memcpy(out.row(y) + at, source.row(y) + at, (run - bits) * out.channels - at);
    }
  }
}

void paint(const Surface& out, Rgb color) {
  for (int y = 0; y < out.size.height; ++y) repeat(color.data(), out.channels, out.row(y), out.row_bytes());
}

std::array<Rect, 4> sides_around(Size size, Rect spared) {
  if (spared.is_empty()) return {Rect::of(size)};
  const auto [width, height] = size;
  return {Rect{{0, width}, {0, spared.y.begin}}, Rect{{0, width}, {spared.y.end, height}},
          Rect{{0, spared.x.begin}, spared.y}, Rect{{spared.x.end, width}, spared.y}};
}

void paint_around(const Surface& out, Rect spared, Rgb color) {
  for (const Rect side : sides_around(out.size, spared)) {
    if (!side.is_empty()) paint(out.part(side), color);
  }
}

void repeat_edges(const Surface& out, Rect inner) {
  const size_t unit = out.channels;
  for (int y = inner.y.begin; y < inner.y.end; ++y) {
    uint8_t* right = out.row(y) + inner.x.end * unit;
    repeat(out.row(y) + inner.x.begin * unit, unit, out.row(y), inner.x.begin * unit);
    repeat(right - unit, unit, right, (out.size.width - inner.x.end) * unit);
  }
  for (int y = 0; y < out.size.height; ++y) {
    if (!inner.y.contains(y))
      std::memcpy(out.row(y), out.row(std::clamp(y, inner.y.begin, inner.y.end - 1)), out.row_bytes());
  }
}

void pick(const View& source, std::span<const int> columns, std::span<const int> rows, Rgb fill,
          const Surface& out) {
  for (int y = 0; y < out.size.height; ++y) {
    if (rows[y] < 0) {
      repeat(fill.data(), out.channels, out.row(y), out.row_bytes());
    } else if (y > 0 && rows[y] == rows[y - 1]) {
      std::memcpy(out.row(y), out.row(y - 1), out.row_bytes());
    } else {
      (out.channels == 3 ? pick_row<3> : pick_row<1>)(source.row(rows[y]), columns, fill, out.row(y));
    }
  }
}

}  // namespace onecopy::image
