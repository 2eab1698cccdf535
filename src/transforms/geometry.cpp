#include "transforms/geometry.h"

#include <algorithm>
#include <cmath>

#include "os/error.h"
#include "transforms/polygons.h"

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
  if (step.kind == Step::kVerticalFlip) return {x, step.before.height - y};
  if (step.kind != Step::kResize) return {x - step.rect.x.begin, y - step.rect.y.begin};
  if (step.label_scale) return {x * *step.label_scale, y * *step.label_scale};
  return {x * (double(step.rect.x.size()) / step.before.width),
          y * (double(step.rect.y.size()) / step.before.height)};
}

bool reframes(const Step& step) { return step.kind == Step::kReframe || step.kind == Step::kCentreCrop; }

// What a reframing keeps, in the coordinates before it.
Rect kept_by(const Step& step) { return step.rect.within(Rect::of(step.before)); }

bool cuts_off(const Step& step) { return reframes(step) && kept_by(step) != Rect::of(step.before); }

}  // namespace

Axis Axis::of_warp(int source_length, double start, double step, int length) {
  Axis axis(length);
  constexpr int kFill = 3;  // past a cubic's reach
  axis.stretch_ = {start + 0.5 - 0.5 * step, step, {-kFill, source_length + kFill}};
  axis.visible_ = {0, source_length};
  return axis;
}

void Axis::resize(int length) {
  if (length == window_.size()) return;
  visible_ = shown_.size() == 0 ? Range{} : visible_.within(shown_);
  stretch_ = {double(window_.begin), double(window_.size()) / length, window_};
  resized_ = length;
  window_ = shown_ = {0, length};
}

void Axis::reframe(Range range) {
  window_ = oriented(range).moved(window_.begin);
  shown_ = shown_.within(window_);
  check_length(std::abs(window_.begin) + window_.size());
  check_length(std::abs(stretch_.origin + window_.begin * stretch_.scale) + window_.size() * stretch_.scale);
}

Axis Axis::reduced(int by, int lacking) const {
  const auto in_reduced = [&](Range range) {
    return range.size() == 0 ? Range{}
                             : covering(double(range.begin + lacking) / by, double(range.end + lacking) / by);
  };
  Axis axis = *this;
  axis.stretch_ = {(stretch_.origin + lacking) / by, stretch_.scale / by, in_reduced(stretch_.inputs)};
  axis.visible_ = in_reduced(visible_);
  return axis;
}

std::optional<Axis> Axis::after_resize(int source_length, int length) const {
  const auto whole = image::Stretch::of(source_length, length);
  const bool is_same =
      stretch_.origin == 0 && stretch_.scale == whole.scale && stretch_.inputs == whole.inputs;
  if (!is_same || resized_ != length || visible_ != whole.inputs) return std::nullopt;
  Axis axis = *this;
  axis.stretch_ = image::Stretch::of(length, length);
  axis.visible_ = {0, length};
  return axis;
}

Range Axis::resized_picture(image::Resample resample) const {
  if (visible_.size() == 0) return shown_.within({window_.begin, window_.begin});
  // Farther than this from what is visible, a filter finds only fill.
  const double reach = std::max(stretch_.scale, 1.0) * (resample == image::Resample::kBicubic ? 2 : 1);
  const auto in_resized = [&](double source) {
    return std::clamp<double>((source - stretch_.origin) / stretch_.scale, 0, resized_);
  };
  return covering(in_resized(visible_.begin - reach), in_resized(visible_.end + reach)).within(shown_);
}

Range Axis::picture(image::Resample resample) const {
  return oriented(resized_picture(resample).moved(-window_.begin));
}

image::Filter Axis::filter(image::Interpolation interpolation, image::Resample resample,
                           bool reversed) const {
  return {stretch_, resized_picture(resample), reversed, interpolation, resample};
}

std::optional<Range> Axis::copied(image::Resample resample) const {
  if (stretch_.scale != 1 || stretch_.origin != std::floor(stretch_.origin)) return std::nullopt;
  return resized_picture(resample).moved(int(stretch_.origin));
}

std::vector<int> Axis::nearest(image::Interpolation interpolation, image::Resample resample) const {
  std::vector<int> sources(length(), -1);
  // The libraries' own steps, as the last bit decides where a centre falls between two pixels.
  const double extent = std::round(stretch_.scale * resized_ * 0x1p16) * 0x1p-16;
  const double inverse = 1 / (resized_ / extent);
  double centre = stretch_.scale * 0.5;
  for (int i = 0; i < shown_.end; ++i, centre += stretch_.scale) {
    if (i < shown_.begin) continue;
    double offset = interpolation == image::Interpolation::kPillow ? centre : i * inverse;
    if (resample == image::Resample::kTorchNearest) offset = float(i) * (float(extent) / float(resized_));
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
  } else if (step.kind == Step::kVerticalFlip) {
    y_.flip();
  } else if (step.kind == Step::kResize) {
    x_.resize(step.rect.x.size());
    y_.resize(step.rect.y.size());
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

std::optional<Box> Geometry::moved(Box box) const {
  std::array<Point, 2> corners = {Point{box[0], box[1]}, Point{box[2], box[3]}};
  auto& [low, high] = corners;
  for (const Step& step : steps_) {
    if (step.kind == Step::kCentreCrop && !holds_centre(step.rect, {low[0], low[1], high[0], high[1]}))
      return std::nullopt;
    for (Point& corner : corners)
      corner = moved_by(step, reframes(step) ? clamped(corner, kept_by(step)) : corner);
    if (step.kind == Step::kFlip) std::swap(low[0], high[0]);
    if (step.kind == Step::kVerticalFlip) std::swap(low[1], high[1]);
  }
  return Box{low[0], low[1], high[0], high[1]};
}

std::optional<Box> Geometry::map(Box box) const {
  const auto unclipped = moved(box);
  return unclipped ? clipped(*unclipped, Rect::of(size())) : std::nullopt;
}

Polygon Geometry::map(Polygon polygon) const {
  for (const Step& step : steps_) {
    if (cuts_off(step)) polygon = cut_to(polygon, kept_by(step));
    for (Point& point : polygon) point = moved_by(step, point);
  }
  return polygon.size() < 3 ? Polygon() : polygon;
}

Step resize_step(double width, double height) {
  check_length(std::max(width, height));
  return {Step::kResize, Rect::of({std::max(1, int(width)), std::max(1, int(height))})};
}

bool holds_centre(Rect rect, const Box& box) {
  const double x = (box[0] + box[2]) / 2;
  const double y = (box[1] + box[3]) / 2;
  return x > rect.x.begin && x < rect.x.end && y > rect.y.begin && y < rect.y.end;
}

}  // namespace onecopy::pipeline
