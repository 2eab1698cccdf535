// These transforms change pixels and leave the labels alone.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

// This is mmdetection's distortion, which works in floats. A later transform that needs pixels gets them
// rounded and clipped.
struct PhotometricDistortion {
  double brightness;
  Interval contrast;
  Interval saturation;
  double hue;
  bool swaps_channels;
  void apply(ParamSampler& sampler) const;
};

// As in Ultralytics, it shifts the hue by a share of the circle, and scales the others by gains around 1.
struct RandomHsv {
  double hue;
  double saturation;
  double value;
  void apply(ParamSampler& sampler) const;
};

// As in YOLOX, it adds to each of hue, saturation and value half the time, in OpenCV's units.
struct AddToHsv {
  std::array<int, 3> most;
  void apply(ParamSampler& sampler) const;
};

// As in mmsegmentation's brightness and contrast, each value becomes trunc(value * gain + offset), clipped.
struct RandomLevels {
  Interval gain;
  Interval offset;
  void apply(ParamSampler& sampler) const;
};

// As in torchvision, the changes come in a random order. An interval that is one neutral value is left out.
struct ColorJitter {
  std::array<Interval, 4> factors;  // by image::Enhance::Kind
  Interval hue;
  bool rounds;  // or truncates
  void apply(ParamSampler& sampler) const;
};

struct PermuteChannels {
  std::optional<std::array<int, 3>> order;  // empty for a random one
  void apply(ParamSampler& sampler) const;
};

struct RandomErasing {
  Interval scale;
  Interval ratio;
  std::optional<image::Rgb> fill;  // empty for noise
  bool is_normalised;              // if so, a fill is 0, and the noise is standard normal
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
