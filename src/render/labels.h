// An image's annotations, taken through its geometry.
#pragma once

#include <array>
#include <vector>

#include "records/annotation.h"
#include "transforms/geometry.h"

namespace onecopy::pipeline {

struct Labels {
  // The annotations are all sound. `bits` has room for one mask, of the geometry's size, for each annotation
  // whose box is left.
  void make(const std::vector<Annotation>& annotations, const Geometry& geometry, const WantedLabels& wanted,
            image::Interpolation interpolation, uint8_t* bits);

  std::vector<std::array<float, 4>> boxes;
  std::vector<int64_t> labels;
  std::vector<uint8_t> crowds;
  std::vector<float> keypoints;
  std::vector<float> oriented_boxes;
  std::vector<std::vector<image::Polygon>> polygons;
  // Those left out: the first two have no area in the file, and the others lost it in the transforms.
  size_t empty_boxes = 0;
  size_t empty_masks = 0;
  size_t cropped_out = 0;
  size_t too_small = 0;

 private:
  size_t& count_of_lost(const Geometry& geometry) { return geometry.crops() ? cropped_out : too_small; }
};

}  // namespace onecopy::pipeline
