// These transforms resize. docs/transforms.md says which library each follows.
#pragma once

#include "transforms/sampler.h"

namespace onecopy::pipeline {

// Each side is sampled by itself, from `low` to `high`.
struct SizeRange {
  image::Size low;
  image::Size high;
  [[nodiscard]] image::Size sample(Random& random) const;
};

struct Resize {
  SizeRange size;
  bool keeps_ratio;
  image::Resample resample = image::Resample::kBilinear;
  void apply(ParamSampler& sampler) const;
  [[nodiscard]] bool is_fixed_resize() const { return size.low == size.high; }
};

enum class Rounding : uint8_t { kDetectron2, kTorchvision, kDetr, kRfDetr, kMmseg };

struct ResizeShortestEdge {
  std::vector<int> sizes;
  std::optional<int> max_size;
  Rounding rounding = Rounding::kDetectron2;
  image::Resample resample = image::Resample::kBilinear;
  void apply(ParamSampler& sampler) const;
  [[nodiscard]] bool is_fixed_resize() const { return sizes.size() == 1; }
};

// Ultralytics rounds the shorter side up. mmdetection's mixing rounds both down, but not for the labels.
struct ResizeLongestEdge {
  int size;
  bool rounds_down;
  image::Resample resample = image::Resample::kBilinear;
  void apply(ParamSampler& sampler) const;
  [[nodiscard]] static bool is_fixed_resize() { return true; }
};

// As in mmcv, it fits the image into `size` times a factor.
struct RandomResize {
  image::Size size;
  Interval factor;
  void apply(ParamSampler& sampler) const;
};

// This is what YOLOX's MixUp does to its partner.
struct RandomRescale {
  Interval factor;
  void apply(ParamSampler& sampler) const;
};

// As in RT-DETR, it draws one of these squares for the whole batch.
struct BatchResize {
  std::vector<int> sizes;
  void apply(ParamSampler& sampler) const;
};

struct Letterbox {
  image::Size size;
  image::Rgb fill;
  bool centres;
  bool enlarges;
  image::Resample resample = image::Resample::kBilinear;
  void apply(ParamSampler& sampler) const;
};

// As with Ultralytics' `rect`, it makes a letterbox whose shape suits the batch's files.
struct BatchLetterbox {
  int size;
  int stride;
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

struct LargeScaleJitter {
  image::Size size;
  Interval scale;
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

// These are the two halves of LargeScaleJitter, which detectron2 has as steps of their own.
struct ScaleInto {
  image::Size size;
  Interval scale;
  void apply(ParamSampler& sampler) const;
};

struct FixedSizeCrop {
  image::Size size;
  std::optional<image::Rgb> fill;  // without one, a smaller image stays smaller
  void apply(ParamSampler& sampler) const;
};

// Fills up at the right and bottom: to `least`, then to a square if need be, then to a multiple.
struct FillUp {
  image::Size least;
  bool is_square;
  int multiple;
  image::Rgb fill;
  void apply(ParamSampler& sampler) const;
};

}  // namespace onecopy::pipeline
