// These transforms put several images into one sample. A partner goes through `partner`, or else through the
// transforms that the sample has been through.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

// A mosaic lays four images around a point of a canvas that is twice `size`.
struct Mosaic {
  image::Size size;
  Interval centre;  // in units of `size`
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

struct MixUp {
  std::optional<double> alpha;  // without it, each image gets half
  std::optional<Transforms> partner;
  image::Rgb fill;
  bool needs_boxes;  // whether a partner without boxes is drawn again
  void apply(ParamSampler& sampler) const;
};

struct CutMix {
  double alpha;
  std::optional<Transforms> partner;
  image::Rgb fill;
  // Less need be left of an instance that has an outline. Ultralytics asks whether the sample's own have one.
  bool judges_by_sample = false;
  void apply(ParamSampler& sampler) const;
};

struct CopyPaste {
  double share;
  bool mirrors_itself;
  std::optional<Transforms> partner;
  bool spares_backgrounds;  // whether an image with no instance is left alone
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
