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

// One of mmdetection's steps may refuse a sample in which it leaves no box. This runs such a step, and goes
// on as the dataset would. It throws once the tries are spent, as for a bad image.
struct Refusable {
  Transform step;
  bool spares_empty;   // whether a sample passes that had no box before the step
  bool takes_another;  // whether a partner then takes the sample's place, or else the step runs again
  int tries;
  void apply(ParamSampler& sampler) const;
};

struct FilterBoxes {
  double min_side;
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
