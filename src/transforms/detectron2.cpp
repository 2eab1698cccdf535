#include "transforms/detectron2.h"

#include <cmath>

#include "transforms/polygons.h"

namespace onecopy::pipeline {
namespace {

// Tells whether the three points lie on the same side of `rect`.
bool lie_on_one_side(image::Point first, image::Point second, image::Point third, image::Rect rect) {
  const auto share = [&](size_t axis, double line) {
    return first[axis] == line && second[axis] == line && third[axis] == line;
  };
  return share(0, rect.x.begin) || share(0, rect.x.end) || share(1, rect.y.begin) || share(1, rect.y.end);
}

// Cutting leaves edges that run along a side and back, where a piece has been cut off. They enclose nothing,
// but a box that is fitted to the polygon would reach to their ends.
image::Polygon cut_cleanly(const image::Polygon& whole, image::Rect rect) {
  image::Polygon part = cut_to(whole, rect);
  for (size_t before = 0; before != part.size();) {
    before = part.size();
    for (size_t at = part.size(); at-- > 0 && part.size() >= 3;) {
      const image::Point previous = part[(at + part.size() - 1) % part.size()];
      const image::Point next = part[(at + 1) % part.size()];
      if (part[at] == next || lie_on_one_side(previous, part[at], next, rect))
        part.erase(part.begin() + std::ptrdiff_t(at));
    }
  }
  return part;
}

void move_point(image::Point& point, const GeometryStep& step, bool is_whole) {
  point = moved_by(step, point);
  if (is_whole) point = {std::trunc(point[0]), std::trunc(point[1])};
}

}  // namespace

bool follow_as_detectron2(Instance& instance, const Geometry& geometry) {
  const Box& box = instance.box;
  std::array<image::Point, 2> corners{{{box[0], box[1]}, {box[2], box[3]}}};
  for (const GeometryStep& step : geometry.steps()) {
    if (step.kind == GeometryStep::kReframe) {
      for (image::Polygon& polygon : instance.polygons) polygon = cut_cleanly(polygon, step.rect);
      std::erase_if(instance.polygons, [](const image::Polygon& polygon) { return polygon.size() < 3; });
      instance.integers.polygons = false;  // shapely, which cuts them there, gives floats
    }
    for (image::Point& corner : corners) move_point(corner, step, instance.integers.box);
    for (image::Polygon& polygon : instance.polygons) {
      for (image::Point& point : polygon) move_point(point, step, instance.integers.polygons);
    }
    for (Keypoint& keypoint : instance.keypoints) move_point(keypoint.at, step, false);
  }
  const auto whole = image::Rect::of(geometry.size());
  for (Keypoint& keypoint : instance.keypoints) {
    if (clamped(keypoint.at, whole) != keypoint.at) keypoint = {};
  }
  instance.box = extent_of(corners);
  constexpr float kLeastSide = 1e-5F;
  const auto left = clipped(instance.box, whole);
  return left && float((*left)[2]) - float((*left)[0]) > kLeastSide &&
         float((*left)[3]) - float((*left)[1]) > kLeastSide;
}

}  // namespace onecopy::pipeline
