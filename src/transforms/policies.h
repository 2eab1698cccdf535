// RandAugment and TrivialAugment draw from a list of Pillow's operations.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

struct AugmentPolicy {
  enum Kind : uint8_t { kRandAugment, kTrivialAugment, kTimm };

  Kind kind;
  int count;
  double magnitude;  // up to 30, or up to 10 for timm
  double deviation;  // only timm varies the magnitude
  image::Rgb fill;
  std::vector<image::Resample> resamples;  // one is drawn for each warp
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
