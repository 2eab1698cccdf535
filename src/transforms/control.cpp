#include "transforms/control.h"

#include "os/error.h"

namespace onecopy::pipeline {

void RandomChoice::apply(ParamSampler& sampler) const {
  double left = sampler.random.unit();
  size_t chosen = 0;
  while (chosen + 1 < choices.size() && left >= chances[chosen]) left -= chances[chosen++];
  sampler.run(choices[chosen]);
}

void Refusable::apply(ParamSampler& sampler) const {
  Picture& picture = sampler.picture();
  const std::optional<Picture> before = takes_another ? std::nullopt : std::optional(picture);
  for (int attempt = 1;; ++attempt) {
    const bool is_spared = spares_empty && picture.boxes().empty();
    step.apply(sampler);
    if (is_spared || !picture.boxes().empty()) return;
    if (attempt >= tries) fail(Fault::kBadImage, "its steps left no box in ", tries, " tries");
    picture = before ? *before : sampler.partner(std::nullopt);
  }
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
