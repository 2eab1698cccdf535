#include "transforms/resizes.h"

#include <algorithm>

#include "transforms/rounding.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;
using image::Resample;
using image::Size;

void fit_either_way(ParamSampler& sampler, Size bounds, Resample resample) {
  const auto [width, height] = sampler.size();
  const double scale = std::min(double(std::max(bounds.width, bounds.height)) / std::max(width, height),
                                double(std::min(bounds.width, bounds.height)) / std::min(width, height));
  sampler.resize(half_up(width * scale), half_up(height * scale), resample);
}

}  // namespace

Size SizeRange::sample(Random& random) const {
  const int height = low.height + random.up_to(high.height - low.height);
  return {low.width + random.up_to(high.width - low.width), height};
}

void Resize::apply(ParamSampler& sampler) const {
  const Size sampled = size.sample(sampler.random);
  if (keeps_ratio) return fit_either_way(sampler, sampled, resample);
  sampler.resize(sampled.width, sampled.height, resample);
}

void ResizeShortestEdge::apply(ParamSampler& sampler) const {
  double shortest = sizes[sampler.random.below(sizes.size())];
  sampler.note("shortest edge", {shortest});
  double width = sampler.size().width;
  double height = sampler.size().height;
  double& longer = height < width ? width : height;
  double& shorter = height < width ? height : width;
  const bool is_detr = rounding == Rounding::kDetr || rounding == Rounding::kRfDetr;
  if (is_detr && max_size && longer / shorter * shortest > *max_size)
    shortest = half_even(*max_size * shorter / longer);
  const bool rounds_down = rounding != Rounding::kDetectron2 && rounding != Rounding::kMmseg;
  if (rounding == Rounding::kRfDetr) {
    longer = half_even(shortest * longer / shorter);
  } else {
    longer = rounds_down ? std::floor(shortest * longer / shorter) : longer * (shortest / shorter);
  }
  shorter = shortest;
  if (!is_detr && max_size && longer > *max_size) {
    shorter = rounds_down ? std::floor(*max_size * shorter / longer) : shorter * (*max_size / longer);
    longer = *max_size;
  }
  // mmsegmentation fits the image into those sides, and so rounds a second time.
  if (rounding == Rounding::kMmseg)
    return fit_either_way(sampler, {int(half_up(width)), int(half_up(height))}, resample);
  sampler.resize(half_up(width), half_up(height), resample);
}

void ResizeLongestEdge::apply(ParamSampler& sampler) const {
  const auto [width, height] = sampler.size();
  const double scale = double(size) / std::max(width, height);
  if (rounds_down)
    return sampler.resize(std::floor(width * scale), std::floor(height * scale), resample, scale);
  const auto side = [&](int length) { return std::min<double>(std::ceil(length * scale), size); };
  sampler.resize(side(width), side(height), resample);
}

void RandomResize::apply(ParamSampler& sampler) const {
  const double sampled = sampler.random.uniform(factor);
  sampler.note("factor", {sampled});
  fit_either_way(sampler, {int(size.width * sampled), int(size.height * sampled)}, Resample::kBilinear);
}

void RandomRescale::apply(ParamSampler& sampler) const {
  const double sampled = sampler.random.uniform(factor);
  sampler.note("factor", {sampled});
  const auto [width, height] = sampler.size();
  sampler.resize(std::floor(width * sampled), std::floor(height * sampled), Resample::kBilinear, sampled);
  // Either step only clips the boxes. Under mmdetection's rules a crop would also drop some.
  if (sampler.picture().conventions().wanted.follows_mmdet)
    return sampler.resize(sampler.size().width, sampler.size().height, Resample::kBilinear);
  sampler.reframe(GeometryStep::kReframe, Rect::of(sampler.size()));
}

void BatchResize::apply(ParamSampler& sampler) const {
  const int side = sizes[sampler.context.batch_random().below(sizes.size())];
  sampler.resize(side, side, Resample::kTorchNearest);
}

void Letterbox::apply(ParamSampler& sampler) const {
  const auto [width, height] = sampler.size();
  const double scale = std::min(double(size.width) / width, double(size.height) / height);
  if (enlarges || scale < 1) sampler.resize(half_even(width * scale), half_even(height * scale), resample);
  const auto start = [&](int spare) { return centres ? -(spare / 2) : 0; };
  const Size image = sampler.size();
  sampler.reframe(GeometryStep::kPad,
                  Rect::of(size, start(size.width - image.width), start(size.height - image.height)), fill);
}

void BatchLetterbox::apply(ParamSampler& sampler) const {
  double width = 0;
  double height = 0;
  for (const Size file : sampler.context.sizes_in_batch()) {
    const double ratio = double(file.height) / file.width;
    width = std::max(width, std::min(1 / ratio, 1.0));
    height = std::max(height, std::min(ratio, 1.0));
  }
  const auto side = [&](double share) { return int(std::ceil(share * size / stride + 0.5)) * stride; };
  Letterbox{{side(width), side(height)}, fill, true, false}.apply(sampler);
}

void LargeScaleJitter::apply(ParamSampler& sampler) const {
  ScaleInto{size, scale}.apply(sampler);
  FixedSizeCrop{size, fill}.apply(sampler);
}

void ScaleInto::apply(ParamSampler& sampler) const {
  const double sampled = sampler.random.uniform(scale);
  const auto [width, height] = sampler.size();
  const double factor = std::min(size.height * sampled / height, size.width * sampled / width);
  sampler.resize(half_even(width * factor), half_even(height * factor), Resample::kBilinear);
}

void FixedSizeCrop::apply(ParamSampler& sampler) const {
  const Size image = sampler.size();
  const double share = sampler.random.unit();  // one for both axes
  const auto start = [&](int spare) { return int(half_even(std::max(spare, 0) * share)); };
  const Rect part = Rect::of(size, start(image.width - size.width), start(image.height - size.height));
  sampler.reframe(GeometryStep::kReframe, fill ? part : part.within(Rect::of(image)), fill);
}

void FillUp::apply(ParamSampler& sampler) const {
  Size size{std::max(sampler.size().width, least.width), std::max(sampler.size().height, least.height)};
  if (is_square) size.width = size.height = std::max(size.width, size.height);
  for (int* side : {&size.width, &size.height}) *side = (*side + multiple - 1) / multiple * multiple;
  sampler.reframe(GeometryStep::kPad, Rect::of(size), fill);
}

}  // namespace onecopy::pipeline
