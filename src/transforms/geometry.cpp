#include "transforms/geometry.h"

#include <algorithm>
#include <cmath>

#include "os/error.h"

namespace onecopy::pipeline {
namespace {

using image::Point;
using image::Polygon;
using image::Range;
using image::Rect;

// No pixels are made between steps, so an image may be larger there than at the end.
constexpr double kMaxLength = 1 << 24;

void check_length(double length) {
  if (length > kMaxLength) {
    fail(Fault::kBadImage, "the transforms make a side of ", int64_t(length), " pixels, past the limit of ",
         image::kMaxSide, " (set max_size, or expand less)");
  }
}

// The whole pixels that a span touches. The slack is for ends that rounding has moved.
Range covering(double begin, double end) {
  constexpr double kSlack = 1e-6;
  const auto first = int(std::floor(begin + kSlack));
  return {first, std::max(first + 1, int(std::ceil(end - kSlack)))};
}

Point moved_by(const Step& step, Point point) {
  const auto [x, y] = point;
  if (step.kind == Step::kFlip) return {step.before.width - x, y};
  if (step.kind != Step::kResize) return {x - step.rect.x.begin, y - step.rect.y.begin};
  return {x * (double(step.rect.x.size()) / step.before.width),
          y * (double(step.rect.y.size()) / step.before.height)};
}

bool reframes(const Step& step) { return step.kind == Step::kReframe || step.kind == Step::kCentreCrop; }

// What a reframing keeps, in the coordinates before it.
Rect kept_by(const Step& step) { return step.rect.within(Rect::of(step.before)); }

bool cuts_off(const Step& step) { return reframes(step) && kept_by(step) != Rect::of(step.before); }

Point clamped(Point point, Rect rect) {
  return {std::clamp<double>(point[0], rect.x.begin, rect.x.end),
          std::clamp<double>(point[1], rect.y.begin, rect.y.end)};
}

// The part of a polygon on the side of a line that `sign` points to.
Polygon cut(const Polygon& polygon, size_t axis, double line, double sign) {
  Polygon kept;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Point& from = polygon[i];
    const Point& to = polygon[(i + 1) % polygon.size()];
    const double from_depth = (from[axis] - line) * sign;
    const double to_depth = (to[axis] - line) * sign;
    if (from_depth >= 0) kept.push_back(from);
    if (from_depth * to_depth < 0) {
      Point& crossing = kept.emplace_back();
      crossing[axis] = line;
      crossing[1 - axis] = std::lerp(from[1 - axis], to[1 - axis], from_depth / (from_depth - to_depth));
    }
  }
  return kept;
}

}  // namespace

void Axis::resize(int length) {
  if (length == window_.size()) return;
  const auto in_source = [&](Range range) {
    return covering(stretch_.origin + range.begin * stretch_.scale,
                    stretch_.origin + range.end * stretch_.scale);
  };
  visible_ = shown_.size() == 0 ? Range{} : visible_.within(in_source(shown_));
  stretch_ = {stretch_.origin + window_.begin * stretch_.scale, window_.size() * stretch_.scale / length,
              in_source(window_)};
  resized_ = length;
  window_ = shown_ = {0, length};
}

void Axis::reframe(Range range) {
  window_ = oriented(range).moved(window_.begin);
  shown_ = shown_.within(window_);
  check_length(std::abs(window_.begin) + window_.size());
  check_length(std::abs(stretch_.origin + window_.begin * stretch_.scale) + window_.size() * stretch_.scale);
}

Range Axis::resized_picture() const {
  if (visible_.size() == 0) return shown_.within({window_.begin, window_.begin});
  // Farther than this from what is visible, a filter finds only fill.
  const double reach = std::max(stretch_.scale, 1.0);
  const auto in_resized = [&](double source) {
    return std::clamp<double>((source - stretch_.origin) / stretch_.scale, 0, resized_);
  };
  return covering(in_resized(visible_.begin - reach), in_resized(visible_.end + reach)).within(shown_);
}

Range Axis::picture() const { return oriented(resized_picture().moved(-window_.begin)); }

image::Filter Axis::filter(image::Interpolation interpolation) const {
  return {stretch_, resized_picture(), reversed_, interpolation};
}

std::vector<int> Axis::nearest(image::Interpolation interpolation) const {
  std::vector<int> sources(length(), -1);
  // The two libraries' own steps, as the last bit decides where a centre falls between two pixels.
  const double extent = std::round(stretch_.scale * resized_ * 0x1p16) * 0x1p-16;
  const double inverse = 1 / (resized_ / extent);
  double centre = stretch_.scale * 0.5;
  for (int i = 0; i < shown_.end; ++i, centre += stretch_.scale) {
    if (i < shown_.begin) continue;
    const double offset = interpolation == image::Interpolation::kPillow ? centre : i * inverse;
    const double whole = std::floor(stretch_.origin);
    const auto source = int(whole + std::floor(stretch_.origin - whole + offset));
    if (visible_.contains(source)) sources[i - window_.begin] = source;
  }
  if (reversed_) std::ranges::reverse(sources);
  return sources;
}

void Geometry::add(Step step) {
  step.before = size();
  if (step.kind == Step::kFlip) {
    x_.flip();
  } else if (step.kind == Step::kResize) {
    x_.resize(step.rect.x.size());
    y_.resize(step.rect.y.size());
  } else {
    x_.reframe(step.rect.x);
    y_.reframe(step.rect.y);
  }
  steps_.push_back(step);
}

void Geometry::resize(double width, double height) {
  check_length(std::max(width, height));
  add({Step::kResize, Rect::of({std::max(1, int(width)), std::max(1, int(height))})});
}

bool Geometry::is_flipped() const { return std::ranges::count(steps_, Step::kFlip, &Step::kind) % 2 == 1; }

bool Geometry::crops() const { return std::ranges::any_of(steps_, cuts_off); }

Point Geometry::moved(Point point) const {
  for (const Step& step : steps_) point = moved_by(step, point);
  return point;
}

std::optional<Point> Geometry::map(Point point) const {
  for (const Step& step : steps_) {
    if (reframes(step) && clamped(point, kept_by(step)) != point) return std::nullopt;
    point = moved_by(step, point);
  }
  return clamped(point, Rect::of(size())) == point ? std::optional(point) : std::nullopt;
}

std::optional<Box> Geometry::map(Box box) const {
  std::array<Point, 2> corners = {Point{box[0], box[1]}, Point{box[2], box[3]}};
  auto& [low, high] = corners;
  for (const Step& step : steps_) {
    if (step.kind == Step::kCentreCrop && !holds_centre(step.rect, {low[0], low[1], high[0], high[1]}))
      return std::nullopt;
    for (Point& corner : corners)
      corner = moved_by(step, reframes(step) ? clamped(corner, kept_by(step)) : corner);
    if (step.kind == Step::kFlip) std::swap(low[0], high[0]);
  }
  for (Point& corner : corners) corner = clamped(corner, Rect::of(size()));
  // Batches hold floats, and a model cannot take a box that has no area as those.
  if (!(float(low[0]) < float(high[0]) && float(low[1]) < float(high[1]))) return std::nullopt;
  return Box{low[0], low[1], high[0], high[1]};
}

Polygon Geometry::map(Polygon polygon) const {
  for (const Step& step : steps_) {
    if (const Rect kept = kept_by(step); cuts_off(step)) {
      polygon = cut(cut(polygon, 0, kept.x.begin, 1), 0, kept.x.end, -1);
      polygon = cut(cut(polygon, 1, kept.y.begin, 1), 1, kept.y.end, -1);
    }
    for (Point& point : polygon) point = moved_by(step, point);
  }
  return polygon.size() < 3 ? Polygon() : polygon;
}

bool holds_centre(Rect rect, const Box& box) {
  const double x = (box[0] + box[2]) / 2;
  const double y = (box[1] + box[3]) / 2;
  return x > rect.x.begin && x < rect.x.end && y > rect.y.begin && y < rect.y.end;
}

}  // namespace onecopy::pipeline
