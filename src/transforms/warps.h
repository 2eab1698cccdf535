// These transforms flip, turn and warp.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

struct RandomFlip {
  double probability;
  bool is_vertical = false;
  void apply(ParamSampler& sampler) const;
};

// It turns the image by one, two or three quarter turns.
struct RandomRotate90 {
  void apply(ParamSampler& sampler) const;
};

struct RandomAffine {
  enum Manner : uint8_t {
    kPlain,
    kUltralytics,  // drops the instances of which little is left
    kYolox,        // about the top left corner, and clockwise
    // Its older releases fit a box to those of its outline's points that are in view, and not to its edges.
    kUltralyticsByPoints,
    kUltralyticsByInnerPoints  // a point on the border does not count
  };

  Interval degrees;
  double translate;
  Interval scale;
  Interval shear;
  double perspective;
  std::optional<image::Size> size;
  image::Rgb fill;
  image::Resample resample;
  bool tightens_boxes;
  Manner manner;
  void apply(ParamSampler& sampler) const;
};

// Returns a rotation about the origin, anticlockwise on screen.
image::Matrix rotation(double degrees);

}  // namespace onecopy::pipeline
