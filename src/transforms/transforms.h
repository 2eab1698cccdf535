// The transforms sample their parameters as the frameworks do, and round as they do, so that sizes agree
// to the pixel. docs/pipeline.md says whose each is. Python has checked their arguments.
#pragma once

#include <optional>
#include <variant>
#include <vector>

#include "image/format.h"
#include "transforms/geometry.h"
#include "transforms/random.h"

namespace onecopy::pipeline {

// What the transforms have sampled for one image.
struct SampledParams {
  Geometry geometry;
  std::optional<image::Distortion> distortion;
  bool distorts_fill = false;
};

// The parameters so far, and what they may depend on.
struct ParamSampler : SampledParams {
  Random random;
  std::vector<Box> boxes;  // in the source
};

using Interval = std::array<double, 2>;

// Each side is sampled by itself, from `low` to `high`.
struct SizeRange {
  image::Size low;
  image::Size high;
  [[nodiscard]] image::Size sample(Random& random) const;
};

struct Resize {
  SizeRange size;
  bool keeps_ratio;
  void apply(ParamSampler& sampler) const;
};

struct ResizeShortestEdge {
  std::vector<int> sizes;
  std::optional<int> max_size;
  bool rounds_down = false;
  void apply(ParamSampler& sampler) const;
};

struct RandomFlip {
  double probability;
  void apply(ParamSampler& sampler) const;
};

struct RandomCrop {
  SizeRange size;
  void apply(ParamSampler& sampler) const;
};

struct CenterCrop {
  image::Size size;
  void apply(ParamSampler& sampler) const;
};

struct LargeScaleJitter {
  image::Size size;
  Interval scale;
  void apply(ParamSampler& sampler) const;
};

struct RandomResizedCrop {
  image::Size size;
  Interval scale;
  Interval ratio;
  void apply(ParamSampler& sampler) const;
};

struct RandomIouCrop {
  std::vector<double> min_ious;
  double min_side;
  void apply(ParamSampler& sampler) const;
};

struct RandomExpand {
  Interval ratio;
  double probability;
  void apply(ParamSampler& sampler) const;
};

struct PhotometricDistortion {
  double brightness;
  Interval contrast;
  Interval saturation;
  double hue;
  bool swaps_channels;
  void apply(ParamSampler& sampler) const;
};

using Transform =
    std::variant<Resize, ResizeShortestEdge, RandomFlip, RandomCrop, CenterCrop, LargeScaleJitter,
                 RandomResizedCrop, RandomIouCrop, RandomExpand, PhotometricDistortion>;

SampledParams sample_params(const std::vector<Transform>& transforms, image::Size source,
                            std::vector<Box> boxes, Random random);

}  // namespace onecopy::pipeline
