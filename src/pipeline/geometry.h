#pragma once

#include <array>
#include <optional>
#include <variant>
#include <vector>

#include "image/image.h"
#include "pipeline/random.h"

namespace onecopy::pipeline {

using Box = std::array<double, 4>;  // x0, y0, x1, y1

// What all the transforms of one sample add up to. Pixels and labels both go through it, once.
struct Geometry {
  image::Size source;
  image::Size size;
  bool flip = false;

  // Clipped to the image. Empty if nothing of the box is left.
  [[nodiscard]] std::optional<std::array<float, 4>> map(const Box& box) const;
};

struct ResizeShortestEdge {
  std::vector<int> sizes;
  std::optional<int> max_size;
  void apply(Geometry& geometry, Random& random) const;
};

struct RandomFlip {
  double probability;
  void apply(Geometry& geometry, Random& random) const { geometry.flip ^= random.unit() < probability; }
};

using Transform = std::variant<ResizeShortestEdge, RandomFlip>;

Geometry compose(const std::vector<Transform>& transforms, image::Size source, Random random);

}  // namespace onecopy::pipeline
