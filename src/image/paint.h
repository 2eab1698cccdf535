// These functions copy and fill. A surface of one channel takes the first value of a colour.
#pragma once

#include <span>

#include "image/image.h"

namespace onecopy::image {

// Fills `bytes` with copies of `unit`.
void repeat(const uint8_t* unit, size_t unit_bytes, uint8_t* out, size_t bytes);

void copy(const View& source, const Surface& out);
// Copies only the pixels where `mask`, of one channel, is not 0.
void copy_where(const View& source, const View& mask, const Surface& out);

void paint(const Surface& out, Rgb color);
// Returns the rectangles that make up all of `size` but `spared`. Some may be empty.
std::array<Rect, 4> sides_around(Size size, Rect spared);
// Paints all but `spared`, which lies within `out` or is empty.
void paint_around(const Surface& out, Rect spared, Rgb color);
// Each pixel around `inner`, which is not empty, becomes the nearest one of it.
void repeat_edges(const Surface& out, Rect inner);

// Pixel (i, j) of `out` is the source's (columns[i], rows[j]), or `fill` where either is negative.
void pick(const View& source, std::span<const int> columns, std::span<const int> rows, Rgb fill,
          const Surface& out);

}  // namespace onecopy::image
