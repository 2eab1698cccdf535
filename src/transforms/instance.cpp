#include "transforms/instance.h"

#include <cmath>

#include "transforms/detectron2.h"
#include "transforms/polygons.h"

namespace onecopy::pipeline {

using image::Point;
using image::Polygon;

Instance Instance::of(Annotation annotation, image::Size size, const WantedLabels& wanted) {
  Instance instance;
  instance.box = annotation.box.value_or(Box{});
  instance.label = annotation.label.value_or(0);
  instance.is_crowd = annotation.is_crowd;
  instance.integers = annotation.integers;
  instance.polygons = std::move(annotation.segmentation.polygons);
  if (!annotation.segmentation.runs.empty())
    instance.mask = make_layer(size, 1, FromShapes{{}, std::move(annotation.segmentation.runs)});
  const std::vector<double>& given = annotation.keypoints;
  for (size_t at = 0; at + 2 < given.size(); at += 3) {
    instance.keypoints.push_back(
        {{given[at] + wanted.keypoint_shift, given[at + 1] + wanted.keypoint_shift}, given[at + 2]});
  }
  instance.oriented_box = annotation.oriented_box;
  if (wanted.outline_points != 0 && wanted.oriented_boxes && annotation.oriented_box)
    instance.polygons = {Polygon(annotation.oriented_box->begin(), annotation.oriented_box->end())};
  return instance;
}

bool Instance::follow(const Geometry& geometry, const WantedLabels& wanted) {
  if (geometry.is_mirrored()) mirror_keypoints(wanted);
  if (wanted.follows_detectron2) return follow_as_detectron2(*this, geometry);
  const auto moved = geometry.moved(box);
  if (!moved || !(wanted.follows_mmdet || clipped(*moved, image::Rect::of(geometry.size())))) return false;
  box = *moved;
  for (Polygon& polygon : polygons) polygon = geometry.map(std::move(polygon));
  std::erase(polygons, Polygon());
  for (Keypoint& keypoint : keypoints) {
    const auto point = geometry.map(keypoint.at);
    keypoint = point ? Keypoint{*point, keypoint.visibility} : Keypoint{};
  }
  if (oriented_box) {
    for (Point& corner : *oriented_box) corner = geometry.moved(corner);
  }
  return true;
}

bool Instance::follow(const image::Matrix& matrix, const WantedLabels& wanted) {
  bool is_before_horizon = true;
  const auto move = [&](Point& point) {
    is_before_horizon = is_before_horizon && matrix.row_times(2, point) > 1e-9;
    point = matrix(point);
  };
  Corners corners{{{box[0], box[1]}, {box[2], box[1]}, {box[2], box[3]}, {box[0], box[3]}}};
  std::ranges::for_each(corners, move);
  box = extent_of(corners);
  for (Polygon& polygon : polygons) std::ranges::for_each(polygon, move);
  for (Keypoint& keypoint : keypoints) {
    if (keypoint.visibility != 0) move(keypoint.at);
  }
  if (matrix.determinant() < 0) mirror_keypoints(wanted);
  if (oriented_box) std::ranges::for_each(*oriented_box, move);
  return is_before_horizon;
}

bool Instance::clip(image::Rect rect, const WantedLabels& wanted) {
  if (wanted.follows_mmdet ? !reaches_into(box, rect) : !clipped(box, rect)) return false;
  box = clamped_box(box, rect);
  if (keeps_angle(wanted)) {
    polygons[0] = visible_part_of_box(polygons[0], rect);
    if (polygons[0].empty()) return false;
  } else if (wanted.outline_points != 0) {
    clamp_polygons(box_of(rect), wanted.outline_points);
  } else {
    for (Polygon& polygon : polygons) polygon = cut_to(polygon, rect);
    std::erase_if(polygons, [](const Polygon& polygon) { return polygon.size() < 3; });
  }
  for (Keypoint& keypoint : keypoints) {
    if (clamped(keypoint.at, rect) != keypoint.at) keypoint = {};
  }
  return true;
}

bool Instance::clip_tightly(image::Rect rect, const WantedLabels& wanted) {
  const auto extent = visible_extent(polygons, rect);
  if (!extent) return false;
  box = *extent;
  if (wanted.outline_points != 0 && !keeps_angle(wanted)) clamp_polygons(box, wanted.outline_points);
  return clip(rect, wanted);
}

void Instance::mirror_keypoints(const WantedLabels& wanted) {
  const auto mirror = wanted.mirror_of(label);
  const std::vector<Keypoint> before = keypoints;
  for (size_t i = 0; i < mirror.size() && mirror.size() <= before.size(); ++i)
    keypoints[mirror[i]] = before[i];
}

// Points are added only where some are clamped. Elsewhere they would change nothing.
void Instance::clamp_polygons(const Box& bounds, size_t points) {
  for (Polygon& polygon : polygons) {
    if (std::ranges::all_of(polygon, [&](Point point) { return clamped(point, bounds) == point; })) continue;
    polygon = with_points(polygon, points);
    for (Point& point : polygon) point = clamped(point, bounds);
  }
}

image::Rect reach_of(const Instance& instance, image::Size size) {
  const auto whole = image::Rect::of(size);
  if (instance.mask) return whole;
  std::vector<Point> corners;
  for (const Polygon& polygon : instance.polygons) {
    const Box box = extent_of(polygon);
    corners.insert(corners.end(), {clamped({box[0], box[1]}, whole), clamped({box[2], box[3]}, whole)});
  }
  if (corners.empty()) return {};
  const Box box = extent_of(corners);
  return image::Rect{{int(box[0]), int(box[2])}, {int(box[1]), int(box[3])}}.grown(2).within(whole);
}

}  // namespace onecopy::pipeline
