// RandAugment and TrivialAugment draw from a list of Pillow's operations.
#pragma once

#include <map>
#include <string>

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
  bool rounds;                             // whether the enhancers round, or truncate
  // torchvision takes its 31 magnitudes from arrays of floats, whose rounding can move a shift or a threshold
  // by one. An operation that has such an array here, by its name, follows it.
  std::map<std::string, std::array<double, 31>, std::less<>> magnitudes{};
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
