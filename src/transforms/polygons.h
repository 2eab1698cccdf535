// These functions are the plane geometry that labels need.
#pragma once

#include <algorithm>
#include <optional>

#include "records/shapes.h"

namespace onecopy::pipeline {

inline image::Point clamped(image::Point point, const Box& box) {
  return {std::clamp(point[0], box[0], box[2]), std::clamp(point[1], box[1], box[3])};
}

inline Box box_of(image::Rect rect) {
  return {double(rect.x.begin), double(rect.y.begin), double(rect.x.end), double(rect.y.end)};
}

inline image::Point clamped(image::Point point, image::Rect rect) { return clamped(point, box_of(rect)); }

inline double area_of(const Box& box) { return (box[2] - box[0]) * (box[3] - box[1]); }
double shared_area(const Box& first, const Box& second);

// Returns the part within `rect`, or nothing if it has no area.
std::optional<Box> clipped(const Box& box, image::Rect rect);

// Returns the part within `rect`. Pieces that it falls into stay joined along the edge.
image::Polygon cut_to(const image::Polygon& polygon, image::Rect rect);

// Returns the extent of the parts within `rect`, if there are any.
std::optional<Box> visible_extent(std::span<const image::Polygon> polygons, image::Rect rect);

// Returns the polygon with `count` points in all: its own, the first once more, and the others evenly among
// its edges.
image::Polygon with_points(const image::Polygon& polygon, size_t count);

// Returns the rectangle of least area around some points, at any angle.
Corners smallest_rectangle(image::Polygon points);

// An oriented box keeps its angle, and shrinks to what is within `rect` of it. The result is empty if nothing
// is.
image::Polygon visible_part_of_box(const image::Polygon& corners, image::Rect rect);

}  // namespace onecopy::pipeline
