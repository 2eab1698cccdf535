// RandAugment and TrivialAugment, which draw from a list of Pillow's operations.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

struct AugmentPolicy {
  enum Kind : uint8_t { kRandAugment, kTrivialAugment, kTimm };

  Kind kind;
  int count;
  double magnitude;  // of 30, or for timm of 10
  double deviation;  // timm's
  image::Rgb fill;
  std::vector<image::Resample> resamples;  // one is drawn for each warp
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
