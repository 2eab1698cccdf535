// These transforms keep a part of the image, or put it on a larger canvas.
#pragma once

#include "transforms/resizes.h"

namespace onecopy::pipeline {

// Draws a uniform place for `part`, which must fit.
image::Rect anywhere_in(image::Size image, image::Size part, Random& random);

// As torchvision does, it draws a share of the image's area, and then a ratio whose logarithm is uniform. It
// returns two whole sides with that area, the first `ratio` times the second. They may not fit the image.
std::array<double, 2> draw_sides(image::Size image, Interval share, Interval ratio, Random& random);

struct RandomCrop {
  SizeRange size;
  void apply(ParamSampler& sampler) const;
};

// It fails a sample whose image is smaller on either side, as torchvision's RandomCrop does.
struct LeastSize {
  image::Size size;
  void apply(ParamSampler& sampler) const;
};

// As in DETR, the sides are uniform among those that fit. RF-DETR's crop is square.
struct RandomSizeCrop {
  int low;
  int high;
  bool is_square;
  void apply(ParamSampler& sampler) const;
};

// As in mmsegmentation, it tries for a part in which no label has `max_share` of the pixels.
struct BalancedCrop {
  image::Size size;
  double max_share;
  void apply(ParamSampler& sampler) const;
};

struct CenterCrop {
  image::Size size;
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

struct RandomResizedCrop {
  image::Size size;
  Interval scale;
  Interval ratio;
  image::Resample resample = image::Resample::kBilinear;
  void apply(ParamSampler& sampler) const;
};

// As in mmdetection, every box must overlap the part enough.
struct RandomIouCrop {
  std::vector<double> min_ious;
  double min_side;
  void apply(ParamSampler& sampler) const;
};

// As in torchvision, at least one box must overlap the part enough.
struct BestIouCrop {
  void apply(ParamSampler& sampler) const;
};

struct RandomExpand {
  Interval ratio;
  double probability;
  image::Rgb fill{};
  void apply(ParamSampler& sampler) const;
};

// Each side is a share of the image's.
struct RelativeCrop {
  Interval height;
  Interval width;
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
