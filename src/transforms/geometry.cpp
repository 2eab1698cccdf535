#include "transforms/geometry.h"

#include <algorithm>

#include "transforms/polygons.h"

namespace onecopy::pipeline {
namespace {

using image::Point;
using image::Polygon;
using image::Rect;

bool reframes(const GeometryStep& step) {
  return step.kind == GeometryStep::kReframe || step.kind == GeometryStep::kCentreCrop;
}

// Returns what a reframing keeps, in the coordinates before it.
Rect kept_by(const GeometryStep& step) { return step.rect.within(Rect::of(step.before)); }

bool cuts_off(const GeometryStep& step) { return reframes(step) && kept_by(step) != Rect::of(step.before); }

// GCC 12 drops two such roundings that lie side by side, unless they go through memory.
double as_float(double value) {
  const volatile auto rounded = float(value);
  return rounded;
}

std::optional<Box> moved_as_in_mmdet(const GeometryStep& step, Box box) {
  if (step.kind == GeometryStep::kCentreCrop && !holds_centre(step.rect, box)) return std::nullopt;
  for (size_t side = 0; side < 4; side += 2) {
    Point corner = moved_by(step, {box[side], box[side + 1]});
    if (step.kind == GeometryStep::kResize) {
      const Point factors = moved_by(step, {1, 1});
      corner = {box[side] * as_float(factors[0]), box[side + 1] * as_float(factors[1])};
    }
    box[side] = as_float(corner[0]);
    box[side + 1] = as_float(corner[1]);
  }
  if (step.kind == GeometryStep::kFlip) std::swap(box[0], box[2]);
  if (step.kind == GeometryStep::kVerticalFlip) std::swap(box[1], box[3]);
  const Rect image = Rect::of(step.rect.size());
  if (reframes(step) && !reaches_into(box, image)) return std::nullopt;
  const bool clips = reframes(step) || (step.kind == GeometryStep::kResize && !step.label_scale);
  return clips ? clamped_box(box, image) : box;
}

}  // namespace

Point moved_by(const GeometryStep& step, Point point) {
  const auto [x, y] = point;
  if (step.kind == GeometryStep::kFlip) return {step.before.width - x, y};
  if (step.kind == GeometryStep::kVerticalFlip) return {x, step.before.height - y};
  if (step.kind != GeometryStep::kResize) return {x - step.rect.x.begin, y - step.rect.y.begin};
  if (step.label_scale) return {x * *step.label_scale, y * *step.label_scale};
  return {x * (double(step.rect.x.size()) / step.before.width),
          y * (double(step.rect.y.size()) / step.before.height)};
}

void Geometry::add(GeometryStep step) {
  step.before = size();
  if (step.kind == GeometryStep::kFlip) {
    x_.flip();
  } else if (step.kind == GeometryStep::kVerticalFlip) {
    y_.flip();
  } else if (step.kind == GeometryStep::kResize) {
    x_.resize(step.rect.x.size(), follows_mmdet_);
    y_.resize(step.rect.y.size(), follows_mmdet_);
  } else {
    x_.reframe(step.rect.x);
    y_.reframe(step.rect.y);
  }
  steps_.push_back(step);
}

image::Matrix Geometry::matrix() const {
  const auto [width, height] = source_;
  const auto [left, top] = moved(Point{0, 0});
  const auto [right, bottom] = moved(Point{double(width), double(height)});
  return {{(right - left) / width, 0, left, 0, (bottom - top) / height, top, 0, 0, 1}};
}

bool Geometry::crops() const { return std::ranges::any_of(steps_, cuts_off); }

Point Geometry::moved(Point point) const {
  for (const GeometryStep& step : steps_) point = moved_by(step, point);
  return point;
}

std::optional<Point> Geometry::map(Point point) const {
  for (const GeometryStep& step : steps_) {
    if (reframes(step) && clamped(point, kept_by(step)) != point) return std::nullopt;
    point = moved_by(step, point);
  }
  return clamped(point, Rect::of(size())) == point ? std::optional(point) : std::nullopt;
}

std::optional<Box> Geometry::moved(Box box) const {
  if (follows_mmdet_) {
    std::optional<Box> left = box;
    for (const GeometryStep& step : steps_) {
      if (left) left = moved_as_in_mmdet(step, *left);
    }
    return left;
  }
  std::array<Point, 2> corners = {Point{box[0], box[1]}, Point{box[2], box[3]}};
  auto& [low, high] = corners;
  for (const GeometryStep& step : steps_) {
    if (step.kind == GeometryStep::kCentreCrop &&
        !holds_centre(step.rect, {low[0], low[1], high[0], high[1]}))
      return std::nullopt;
    for (Point& corner : corners)
      corner = moved_by(step, reframes(step) ? clamped(corner, kept_by(step)) : corner);
    if (step.kind == GeometryStep::kFlip) std::swap(low[0], high[0]);
    if (step.kind == GeometryStep::kVerticalFlip) std::swap(low[1], high[1]);
  }
  return Box{low[0], low[1], high[0], high[1]};
}

std::optional<Box> Geometry::map(Box box) const {
  const auto unclipped = moved(box);
  return unclipped && !follows_mmdet_ ? clipped(*unclipped, Rect::of(size())) : unclipped;
}

Polygon Geometry::map(Polygon polygon) const {
  for (const GeometryStep& step : steps_) {
    if (cuts_off(step)) polygon = cut_to(polygon, kept_by(step));
    for (Point& point : polygon) point = moved_by(step, point);
  }
  return polygon.size() < 3 ? Polygon() : polygon;
}

GeometryStep resize_step(double width, double height) {
  check_side_length(std::max(width, height));
  return {GeometryStep::kResize, Rect::of({std::max(1, int(width)), std::max(1, int(height))})};
}

bool holds_centre(Rect rect, const Box& box) {
  const double x = (box[0] + box[2]) / 2;
  const double y = (box[1] + box[3]) / 2;
  return x > rect.x.begin && x < rect.x.end && y > rect.y.begin && y < rect.y.end;
}

}  // namespace onecopy::pipeline
