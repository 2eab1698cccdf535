// An annotation's box, mask and keypoints are read here. Each reader throws a BadRecord for what it cannot
// read.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "image/mask.h"
#include "records/fields.h"

namespace onecopy::pipeline {

using Box = std::array<double, 4>;  // x0, y0, x1, y1
using Corners = std::array<image::Point, 4>;

// A segmentation has polygons, or else RLE.
struct Segmentation {
  // Returns nothing if there is nothing to go round.
  [[nodiscard]] std::optional<Box> extent() const;
  [[nodiscard]] bool covers_a_pixel(image::Size size) const;

  std::vector<image::Polygon> polygons;
  bool has_short_polygons = false;  // of under three corners, which are left out
  bool is_one_flat_list = false;    // a polygon with no list around it
  std::vector<int64_t> runs;
  image::Size size_of_runs;
};

// Tells whether the part of a box within an image has no area, as the float32 of a batch.
bool is_empty_within(const Box& box, image::Size size);

Box extent_of(std::span<const image::Point> points);

class ShapeReader {
 public:
  Box box(const Found& bbox, const Place& place);
  // RLE must be of an image of `size`, where that is known.
  Segmentation segmentation(const Found& given, const Place& place, std::optional<image::Size> size);
  // Returns nothing, or x, y and visibility of each of `count` keypoints.
  std::vector<double> keypoints(const Found& given, const Place& place, size_t count);
  Corners oriented_box(const Found& given, const Place& place);

  NumberReader numbers;

 private:
  void read_rle(const store::Value& rle, const Place& place, std::optional<image::Size> size,
                Segmentation& found);
  void add_polygon(const Place& place, Segmentation& found) const;
  // Describes `list` for a message. It was just read, and is not all numbers.
  [[nodiscard]] std::string describe_bad_list(const store::Value& list) const;

  std::vector<double> values_;
};

}  // namespace onecopy::pipeline
