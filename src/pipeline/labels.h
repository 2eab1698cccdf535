// An image's annotations, taken through its geometry.
#pragma once

#include <array>
#include <vector>

#include "pipeline/annotation.h"

namespace onecopy::pipeline {

enum class MaskForm : uint8_t { kNone, kBits, kPolygons };

struct WantedLabels {
  // For a label, where each of its keypoints goes on a flip. One list alone stands for every label.
  [[nodiscard]] const std::vector<uint32_t>& mirror_of(uint32_t label) const {
    return mirrors.at(mirrors.size() == 1 ? 0 : label);
  }
  // Throws for an annotation that cannot give what is wanted.
  void check(const Annotation& annotation, std::optional<image::Size> size) const;

  int64_t first_label = 0;
  bool crowds = false;
  MaskForm masks = MaskForm::kNone;
  size_t keypoint_count = 0;  // the most of any label; 0 if none are wanted
  std::vector<std::vector<uint32_t>> mirrors;
  double keypoint_shift = 0;  // COCO names a pixel, whose centre is half a pixel further
};

struct Labels {
  // `bits` has room for one mask, of the geometry's size, for each annotation whose box is left.
  void make(const std::vector<Annotation>& annotations, const Geometry& geometry, const WantedLabels& wanted,
            image::Interpolation interpolation, uint8_t* bits);

  std::vector<std::array<float, 4>> boxes;
  std::vector<int64_t> labels;
  std::vector<uint8_t> crowds;
  std::vector<float> keypoints;
  std::vector<std::vector<image::Polygon>> polygons;
  // Those left out.
  size_t empty_boxes = 0;
  size_t empty_masks = 0;
  size_t cropped_out = 0;
};

}  // namespace onecopy::pipeline
