// Polygons and RLE become pixels here, bit-exact with pycocotools.
#pragma once

#include <array>
#include <span>
#include <vector>

#include "image/image.h"
#include "image/matrix.h"

namespace onecopy::image {

using Polygon = std::vector<Point>;

// Tells whether its mask in an image of this size has any ones.
bool covers_a_pixel(const Polygon& polygon, Size size);

// A mask has ones and zeros, and is kept only within a rectangle that holds all the ones.
class Mask {
 public:
  static Mask of_polygon(const Polygon& polygon, Size size);
  // Fills a polygon as OpenCV does, with its points cut to whole numbers, and with the pixels of its outline.
  static Mask of_outline(const Polygon& polygon, Size size);
  // The runs are of zeros and ones in turn, down the columns. They must add up to the size.
  static Mask of_runs(std::span<const int64_t> runs, Size size);

  // Sets its ones in `out`, which stands for `region` of the size it was made for. Returns false if it has
  // none there.
  bool add_to(const Surface& out, Rect region) const;
  // Does the same, where pixel (i, j) of `out` is the mask's (columns[i], rows[j]). -1 is a place outside it.
  bool add_to(uint8_t* out, std::span<const int> columns, std::span<const int> rows) const;

 private:
  // Going down a column, the mask changes at each of these pixels.
  explicit Mask(const std::vector<std::array<int, 2>>& changes);
  Mask(const std::vector<std::array<int, 2>>& changes, Rect bounds);

  [[nodiscard]] const uint8_t* row(int y) const {
    return &bits_[size_t(y - bounds_.y.begin) * bounds_.x.size()];
  }

  Rect bounds_;
  std::vector<uint8_t> bits_;
};

}  // namespace onecopy::image
