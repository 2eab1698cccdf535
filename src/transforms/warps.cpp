#include "transforms/warps.h"

#include <numbers>

#include "transforms/polygons.h"
#include "transforms/portable_math.h"

namespace onecopy::pipeline {
namespace {

using image::Matrix;

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

// `area` is what the box would have if it had only been scaled.
bool is_sliver(const Box& box, double area, bool is_tight) {
  const double shorter = std::min(box[2] - box[0], box[3] - box[1]);
  const double longer = std::max(box[2] - box[0], box[3] - box[1]);
  return !(shorter > 2 && longer < 100 * shorter && area_of(box) > (is_tight ? 0.01 : 0.1) * area);
}

void add_outline_points(Instance& instance, const WantedLabels& wanted) {
  for (image::Polygon& polygon : instance.polygons) polygon = with_points(polygon, wanted.outline_points);
}

// Returns the extent of the polygons' points that lie in `view`, if there are any.
std::optional<Box> extent_of_points(const Instance& instance, const Box& view, bool counts_border) {
  constexpr double kRounding = 1e-9;  // by which a point that lay on the border may have left it
  const double inset = counts_border ? -kRounding : kRounding;
  const Box bounds{view[0] + inset, view[1] + inset, view[2] - inset, view[3] - inset};
  std::vector<image::Point> points;
  for (const image::Polygon& polygon : instance.polygons) {
    const Box extent = extent_of(polygon);
    const std::array is_crossed{
        extent[0]<bounds[0], extent[1]<bounds[1], extent[2]> bounds[2], extent[3]> bounds[3]};
    // An outline that leaves the view on three sides is first drawn in to the border.
    const bool is_drawn_in = counts_border && std::ranges::count(is_crossed, true) >= 3;
    for (const image::Point point : polygon) {
      if (is_drawn_in || clamped(point, bounds) == point) points.push_back(clamped(point, view));
    }
  }
  return points.empty() ? std::nullopt : std::optional(extent_of(points));
}

// Shrinks the box to the outline's points in `view`, and clamps the others to that box.
bool clip_to_points(Instance& instance, image::Rect view, const WantedLabels& wanted, bool counts_border) {
  std::vector<image::Point> ends;
  for (const image::Polygon& polygon : instance.polygons) {
    const Box extent = extent_of(polygon);
    ends.insert(ends.end(), {{extent[0], extent[1]}, {extent[2], extent[3]}});
  }
  const auto well_inside = view.grown(-1);
  const auto is_well_inside = [&](image::Point end) { return clamped(end, well_inside) == end; };
  // Most outlines are far from the border or out of view, and need no further points.
  if (!well_inside.is_empty() && std::ranges::all_of(ends, is_well_inside))
    return instance.clip_tightly(view, wanted);
  if (!clipped(extent_of(ends), view)) return false;
  add_outline_points(instance, wanted);
  const std::optional<Box> extent = extent_of_points(instance, box_of(view), counts_border);
  if (!extent) return false;
  instance.box = *extent;
  for (image::Polygon& polygon : instance.polygons) {
    for (image::Point& point : polygon) point = clamped(point, *extent);
  }
  return instance.clip(view, wanted);
}

void warp(Picture& picture, const RandomAffine& affine, const Matrix& matrix, double scale) {
  picture.flatten();
  const image::Size size = affine.size.value_or(picture.size());
  const Conventions& conventions = picture.conventions();
  const bool is_tight =
      affine.tightens_boxes &&
      std::ranges::none_of(picture.instances, [](const Instance& each) { return each.polygons.empty(); });
  const bool counts_border = affine.manner == RandomAffine::kUltralyticsByPoints;
  const bool goes_by_points =
      is_tight && (counts_border || affine.manner == RandomAffine::kUltralyticsByInnerPoints);
  const bool drops_slivers = affine.manner != RandomAffine::kPlain && affine.manner != RandomAffine::kYolox;
  for (Instance& instance : picture.instances) {
    instance.area_before_warp = area_of(instance.box) * scale * scale;
    // Only a perspective moves points along their edges.
    if (goes_by_points && affine.perspective != 0) add_outline_points(instance, conventions.wanted);
  }
  picture.warp(matrix,
               {matrix.inverse(), conventions.interpolation, affine.resample, affine.fill, picture.size()},
               size);
  const auto view = image::Rect::of(size);
  const auto clip = [&](Instance& instance) {
    if (goes_by_points) return clip_to_points(instance, view, conventions.wanted, counts_border);
    return is_tight ? instance.clip_tightly(view, conventions.wanted)
                    : instance.clip(view, conventions.wanted);
  };
  picture.keep_if(
      [&](Instance& instance) {
        return clip(instance) &&
               !(drops_slivers && is_sliver(instance.box, instance.area_before_warp, is_tight));
      },
      picture.losses.cropped_out);
}

}  // namespace

Matrix rotation(double degrees) {
  const double cos = portable::cos(radians(degrees));
  const double sin = portable::sin(radians(degrees));
  return Matrix::linear(cos, sin, -sin, cos);
}

void RandomFlip::apply(ParamSampler& sampler) const {
  if (sampler.random.unit() < probability)
    sampler.flip(is_vertical ? GeometryStep::kVerticalFlip : GeometryStep::kFlip);
}

void RandomRotate90::apply(ParamSampler& sampler) const {
  const int turns = 1 + sampler.random.up_to(2);  // anticlockwise
  sampler.note("quarter turns", {double(turns)});
  for (Picture& picture : sampler.pictures) {
    if (turns != 2) picture.transpose();
    if (turns != 3) picture.flip(GeometryStep::kVerticalFlip);
    if (turns != 1) picture.flip(GeometryStep::kFlip);
  }
}

void RandomAffine::apply(ParamSampler& sampler) const {
  Random& random = sampler.random;
  const auto pair = [&](Interval interval) {
    return std::array{random.uniform(interval), random.uniform(interval)};
  };
  const auto tilts = pair({-perspective, perspective});
  const double angle = random.uniform(degrees);
  const double factor = random.uniform(scale);
  const auto shears = pair(shear);
  const auto shifts = pair({-translate, translate});
  sampler.note("affine", {tilts[0], tilts[1], angle, factor, shears[0], shears[1], shifts[0], shifts[1]});

  const image::Size from = sampler.size();
  const image::Size to = size.value_or(from);
  const double pivot = manner == kYolox ? 0 : 0.5;
  const Matrix matrix =
      Matrix::shift((pivot + shifts[0]) * to.width, (pivot + shifts[1]) * to.height) *
      Matrix::linear(1, portable::tan(radians(shears[0])), portable::tan(radians(shears[1])), 1) *
      rotation(manner == kYolox ? -angle : angle) * Matrix::linear(factor, 0, 0, factor) *
      Matrix{{1, 0, 0, 0, 1, 0, tilts[0], tilts[1], 1}} *
      Matrix::shift(-pivot * from.width, -pivot * from.height);
  for (Picture& picture : sampler.pictures) warp(picture, *this, matrix, factor);
}

}  // namespace onecopy::pipeline
