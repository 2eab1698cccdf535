// Transforms that change pixels and leave the labels alone.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

// mmdetection's, in floats. A later step that needs pixels gets them rounded and clipped.
struct PhotometricDistortion {
  double brightness;
  Interval contrast;
  Interval saturation;
  double hue;
  bool swaps_channels;
  void apply(ParamSampler& sampler) const;
};

// Ultralytics': a shift of the hue, as a share of the circle, and gains about 1.
struct RandomHsv {
  double hue;
  double saturation;
  double value;
  void apply(ParamSampler& sampler) const;
};

// YOLOX's: each is added half the time, in OpenCV's units.
struct AddToHsv {
  std::array<int, 3> most;
  void apply(ParamSampler& sampler) const;
};

// mmsegmentation's brightness and contrast: trunc(value * gain + offset), clipped.
struct RandomLevels {
  Interval gain;
  Interval offset;
  void apply(ParamSampler& sampler) const;
};

// torchvision's, in a random order. An interval that is one neutral value is left out.
struct ColorJitter {
  std::array<Interval, 4> factors;  // by image::Enhance::Kind
  Interval hue;
  void apply(ParamSampler& sampler) const;
};

struct PermuteChannels {
  std::optional<std::array<int, 3>> order;  // or else any
  void apply(ParamSampler& sampler) const;
};

struct RandomErasing {
  Interval scale;
  Interval ratio;
  std::optional<image::Rgb> fill;  // or else noise
  bool is_normalised;              // then a fill is 0, and the noise is standard normal
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
