#include "transforms/picture.h"

#include "image/limits.h"
#include "os/error.h"
#include "transforms/polygons.h"

namespace onecopy::pipeline {

using image::Matrix;
using image::Rect;
using image::Resample;
using image::Size;

Matrix Picture::matrix() const { return is_flattened_ ? geometry_.matrix() * earlier_ : geometry_.matrix(); }

std::vector<Box> Picture::boxes() const {
  std::vector<Box> found;
  for (const Instance& instance : instances) {
    if (const auto box = geometry_.map(instance.box)) found.push_back(*box);
  }
  return found;
}

Resampled Picture::resampled_image() const {
  return {image,
          geometry_.x(),
          geometry_.y(),
          conventions_->interpolation,
          resample_.value_or(Resample::kBilinear),
          fill_.value_or(image::Rgb{})};
}

Resampled Picture::resampled(LayerPtr labels, uint8_t fill) const {
  return {std::move(labels),
          geometry_.x(),
          geometry_.y(),
          conventions_->interpolation,
          resample_ == Resample::kTorchNearest ? Resample::kTorchNearest : Resample::kNearest,
          {fill}};
}

SamplePlan Picture::plan() const {
  SamplePlan plan{resampled_image(), std::nullopt, {distortion_, distorts_fill_, erasures}};
  if (label_map) plan.label_map = resampled(label_map, kIgnoredLabel);
  return plan;
}

LayerPtr Picture::mask_of(const Instance& instance) const {
  if (instance.mask || instance.polygons.empty()) return instance.mask;
  const size_t points = conventions_->wanted.outline_points;
  FromShapes shapes{instance.polygons, {}, points != 0};
  for (image::Polygon& polygon : shapes.polygons) polygon = with_points(polygon, points);
  return make_layer(image->size, 1, std::move(shapes));
}

void Picture::flip(GeometryStep::Kind kind) {
  geometry_.add({kind, {}});
  was_flipped = true;
}

void Picture::resize(const GeometryStep& step, Resample resample) {
  latest_scale = {double(step.rect.x.size()) / size().width, double(step.rect.y.size()) / size().height};
  flatten_distortion();
  if (step.rect.size() != size()) {
    if (resample_) start_pass();
    resample_ = resample;
  }
  geometry_.add(step);
}

void Picture::reframe(const GeometryStep& step, std::optional<image::Rgb> fill) {
  if (fill && step.rect.within(Rect::of(size())) != step.rect) {
    const bool is_other_fill = fill_ && fill_ != fill;
    if (is_other_fill && !distorts_fill_) flatten_distortion();
    if (is_other_fill || distorts_fill_) start_pass();
    fill_ = fill;
    distorts_fill_ = false;
  }
  geometry_.add(step);
}

void Picture::distort(const image::Distortion& distortion) {
  flatten_distortion();
  distortion_ = distortion;
  distorts_fill_ = true;
}

void Picture::flatten_distortion() {
  if (!distortion_) return;
  // If fill came later, the geometry holds only what came later: see reframe().
  if (std::exchange(distorts_fill_, false)) start_pass();
  image = make_layer(image->size, 3, Recolored{image, *distortion_});
  distortion_.reset();
}

// mmdetection draws its masks at the file's size, and resizes them as often as the image.
void Picture::draw_masks() {
  if (conventions_->wanted.masks != MaskForm::kBits) return;
  for (Instance& instance : instances) instance.mask = mask_of(instance);
}

void Picture::start_pass() {
  if (resample_ && conventions_->interpolation == image::Interpolation::kOpenCv &&
      conventions_->wanted.outline_points == 0)
    draw_masks();
  flatten_geometry();
}

void Picture::keep_if(const std::function<bool(Instance&)>& keeps, size_t& count) {
  std::vector<Instance> kept;
  kept.reserve(instances.size());
  for (Instance& instance : instances) {
    if (keeps(instance)) kept.push_back(std::move(instance));
  }
  count += instances.size() - kept.size();
  instances = std::move(kept);
}

template <typename Change>
void Picture::change_label_layers(Size size, Change change) {
  if (label_map) label_map = make_layer(size, 1, change(label_map, kIgnoredLabel));
  for (Instance& instance : instances) {
    if (instance.mask) instance.mask = make_layer(size, 1, change(instance.mask, uint8_t{0}));
  }
}

void Picture::replace_image(LayerPtr layer) {
  try {
    image::checked_size(layer->size.width, layer->size.height);
  } catch (const Error& error) {
    fail(error.fault(), "between two transforms, ", error.what(), " (resize it sooner)");
  }
  image = std::move(layer);
  geometry_ = Geometry(image->size, conventions_->wanted.follows_mmdet);
  resample_.reset();
  fill_.reset();
  is_flattened_ = true;
}

void Picture::flatten() {
  flatten_distortion();
  flatten_geometry();
}

void Picture::flatten_geometry() {
  if (geometry_.steps().empty()) return;
  const auto moves_nothing = [&](const GeometryStep& step) {
    return step.kind != GeometryStep::kFlip && step.kind != GeometryStep::kVerticalFlip &&
           step.rect == Rect::of(image->size);
  };
  const bool stays = std::ranges::all_of(geometry_.steps(), moves_nothing);
  if (conventions_->wanted.follows_mmdet && !stays) draw_masks();
  keep_if([&](Instance& instance) { return instance.follow(geometry_, conventions_->wanted); },
          geometry_.crops() ? losses.cropped_out : losses.too_small);
  earlier_ = matrix();
  if (stays) return replace_image(image);
  change_label_layers(size(),
                      [&](LayerPtr layer, uint8_t fill) { return resampled(std::move(layer), fill); });
  replace_image(make_layer(size(), 3, resampled_image()));
}

void Picture::mark_fixed_size() {
  if (const auto* leaf = std::get_if<FromSource>(&image->content))
    image = make_layer(image->size, 3, FromSource{leaf->source, size()});
}

void Picture::move_labels(const Matrix& matrix) {
  keep_if([&](Instance& instance) { return instance.follow(matrix, conventions_->wanted); },
          losses.cropped_out);
  note_moved(matrix);
}

void Picture::warp(const Matrix& matrix, const image::Warp& warp, Size size) {
  flatten();
  move_labels(matrix);
  change_label_layers(size, [&](LayerPtr layer, uint8_t fill) {
    return Warped{std::move(layer),
                  {warp.inverse, warp.interpolation, Resample::kNearest, {fill}, warp.source}};
  });
  // Scales and shifts alone are a resize, whose kernels are faster.
  const auto& m = warp.inverse.m;
  const bool is_resize = warp.inverse.keeps_axes() && warp.interpolation == image::Interpolation::kOpenCv &&
                         warp.resample == Resample::kBilinear && std::min(m[0], m[4]) > 0 &&
                         std::max(m[0], m[4]) < 16 && std::max(std::abs(m[2]), std::abs(m[5])) < 0x1p20;
  if (!is_resize) return replace_image(make_layer(size, 3, Warped{image, warp}));
  replace_image(make_layer(size, 3,
                           Resampled{image, Axis::of_warp(warp.source.width, m[2], m[0], size.width),
                                     Axis::of_warp(warp.source.height, m[5], m[4], size.height),
                                     warp.interpolation, warp.resample, warp.fill}));
}

void Picture::transpose() {
  flatten();
  move_labels(Matrix::linear(0, 1, 1, 0));
  const Size turned{size().height, size().width};
  change_label_layers(turned, [](LayerPtr layer, uint8_t) { return Transposed{std::move(layer)}; });
  replace_image(make_layer(turned, 3, Transposed{image}));
}

void Picture::recolor(const image::ColorChange& change) {
  flatten();
  image = make_layer(size(), 3, Recolored{image, change});
}

void Picture::place(Rect place, Size size, image::Rgb fill) {
  flatten();
  const Rect canvas = Rect::of(size);
  move_labels(Matrix::shift(place.x.begin, place.y.begin));
  keep_if([&](Instance& instance) { return instance.clip(canvas, conventions_->wanted); },
          losses.cropped_out);
  const auto placed = [&](LayerPtr layer, image::Rgb around) {
    return Pasted{nullptr, around, {{std::move(layer), place, place.within(canvas)}}};
  };
  change_label_layers(size,
                      [&](LayerPtr layer, uint8_t around) { return placed(std::move(layer), {around}); });
  replace_image(make_layer(size, 3, placed(image, fill)));
}

}  // namespace onecopy::pipeline
