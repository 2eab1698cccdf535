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

// Unlike clipped(), this may give a box that has no area.
inline Box clamped_box(const Box& box, image::Rect rect) {
  const auto [left, top] = clamped({box[0], box[1]}, rect);
  const auto [right, bottom] = clamped({box[2], box[3]}, rect);
  return {left, top, right, bottom};
}

// Tells whether some point of the box lies strictly within `rect`. The box needs no area for that.
inline bool reaches_into(const Box& box, image::Rect rect) {
  return box[0] < rect.x.end && box[1] < rect.y.end && box[2] > rect.x.begin && box[3] > rect.y.begin;
}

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
