#include "transforms/control.h"

namespace onecopy::pipeline {

void RandomChoice::apply(ParamSampler& sampler) const {
  double left = sampler.random.unit();
  size_t chosen = 0;
  while (chosen + 1 < choices.size() && left >= chances[chosen]) left -= chances[chosen++];
  sampler.run(choices[chosen]);
}

void FilterBoxes::apply(ParamSampler& sampler) const {
  for (Picture& picture : sampler.pictures) {
    // An instance that is lost already is counted at the end, by its own cause.
    const auto is_large = [&](const Instance& instance) {
      const auto box = picture.geometry().map(instance.box);
      return !box || std::min((*box)[2] - (*box)[0], (*box)[3] - (*box)[1]) >= min_side;
    };
    picture.keep_if(is_large, picture.losses.too_small);
  }
}

}  // namespace onecopy::pipeline
