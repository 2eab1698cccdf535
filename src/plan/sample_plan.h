#pragma once

#include <optional>
#include <vector>

#include "plan/layer.h"

namespace onecopy::pipeline {

// A rectangle of the normalised image becomes 0, or standard normal noise if there is a seed.
struct Erasure {
  image::Rect rect;
  std::optional<uint64_t> noise_seed;
};

// These changes happen as the image is written into the batch. They cannot be layers, which have 8 bits: in
// a batch of floats a distortion is not clipped, and an erasure comes after the normalisation.
struct Finish {
  std::optional<image::Distortion> distortion;
  bool distorts_fill = false;  // whether the distortion also changes the top layer's fill
  std::vector<Erasure> erasures;
};

// A plan says how the pixels of one image of a batch are made. Every random number is drawn already, so the
// plan, its sources and the batch's format decide every byte.
//
// It is a value. It refers to no file, thread or engine, stays valid when they are gone, and is cheap to
// copy. Its leaves name their sources by number; render/pixel_source.h says how those are supplied.
struct SamplePlan {
  [[nodiscard]] image::Size size() const { return image.size(); }

  Resampled image;                     // RGB
  std::optional<Resampled> label_map;  // one channel, of the image's size
  Finish finish;
};

}  // namespace onecopy::pipeline
