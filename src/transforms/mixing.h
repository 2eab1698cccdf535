// Transforms that put several images into one sample. A partner goes through `partner`, or else through the
// transforms that the sample has been through.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

// Four images around a point of a canvas that is twice `size`.
struct Mosaic {
  image::Size size;
  Interval centre;  // in units of `size`
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

struct MixUp {
  std::optional<double> alpha;  // without it, half of each
  std::optional<Transforms> partner;
  image::Rgb fill;
  bool needs_boxes;  // in the partner
  void apply(ParamSampler& sampler) const;
};

struct CutMix {
  double alpha;
  std::optional<Transforms> partner;
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

struct CopyPaste {
  double share;
  bool mirrors_itself;
  std::optional<Transforms> partner;
  bool spares_backgrounds;  // images with no instance
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
