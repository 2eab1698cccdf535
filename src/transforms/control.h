// These transforms choose among other transforms, or among the instances.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

struct RandomChoice {
  std::vector<Transforms> choices;
  std::vector<double> chances;  // which add up to 1
  void apply(ParamSampler& sampler) const;
};

// mmdetection drops a sample whose crop has no box. This samples its transforms anew instead.
struct UntilBoxes {
  Transforms transforms;
  void apply(ParamSampler& sampler) const { sampler.run_until_boxes(transforms, 20); }
};

struct FilterBoxes {
  double min_side;
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
