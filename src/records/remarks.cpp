#include "records/remarks.h"

#include <algorithm>
#include <cmath>

namespace onecopy::pipeline {
namespace {

// Labelling tools round, and some count pixels from 1.
constexpr double kEdgeSlack = 1.01;

// Returns null if there is nothing to say.
const char* box_remark(const Box& box, std::optional<image::Size> size) {
  const auto [left, top, right, bottom] = box;
  if (right < left || bottom < top) return "negative-box";
  if (right == left || bottom == top) return "empty-box";
  if (!size) return nullptr;
  const auto [width, height] = *size;
  if (right <= 0 || bottom <= 0 || left >= width || top >= height) return "box-outside-image";
  if (is_empty_within(box, *size)) return "empty-box";
  return std::max({-left, -top, right - width, bottom - height}) > kEdgeSlack ? "box-past-edge" : nullptr;
}

bool lies_on_one_line(const image::Polygon& polygon) {
  double dx = 0;
  double dy = 0;
  for (const image::Point& point : polygon) {
    const double x = point[0] - polygon[0][0];
    const double y = point[1] - polygon[0][1];
    if (std::abs(dx * y - dy * x) > 1e-9 * std::abs(dx * y)) return false;
    if (dx == 0 && dy == 0) {
      dx = x;
      dy = y;
    }
  }
  return true;
}

}  // namespace

void remark_on_box(const Box& box, std::optional<image::Size> size, const Place& place, FaultSink& sink) {
  if (const char* kind = box_remark(box, size)) sink.remark(kind, place, "bbox");
}

void remark_on_mask(const Segmentation& mask, std::optional<image::Size> size, const Place& place,
                    FaultSink& sink) {
  if (mask.is_one_flat_list) sink.remark("nonstandard-value", place, "segmentation");
  if (mask.has_short_polygons || std::ranges::any_of(mask.polygons, lies_on_one_line)) {
    sink.remark("degenerate-polygon", place, "segmentation");
  } else if (!mask.covers_a_pixel(size.value_or(image::Size{image::kMaxSide, image::kMaxSide}))) {
    sink.remark("empty-mask", place, "segmentation");
  }
}

}  // namespace onecopy::pipeline
