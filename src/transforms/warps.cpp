#include "transforms/warps.h"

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

void warp(Picture& picture, const RandomAffine& affine, const Matrix& matrix, double scale) {
  picture.flatten();
  const image::Size size = affine.size.value_or(picture.size());
  const Conventions& conventions = picture.conventions();
  const bool is_tight =
      affine.tightens_boxes &&
      std::ranges::none_of(picture.instances, [](const Instance& each) { return each.polygons.empty(); });
  for (Instance& instance : picture.instances)
    instance.area_before_warp = area_of(instance.box) * scale * scale;
  picture.warp(matrix,
               {matrix.inverse(), conventions.interpolation, affine.resample, affine.fill, picture.size()},
               size);
  const auto view = image::Rect::of(size);
  picture.keep_if(
      [&](Instance& instance) {
        if (!(is_tight ? instance.clip_tightly(view, conventions.wanted)
                       : instance.clip(view, conventions.wanted)))
          return false;
        return affine.manner != RandomAffine::kUltralytics ||
               !is_sliver(instance.box, instance.area_before_warp, is_tight);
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
