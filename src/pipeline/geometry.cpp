#include "pipeline/geometry.h"

#include <algorithm>
#include <cmath>

#include "image/decode.h"
#include "os/error.h"

namespace onecopy::pipeline {

std::optional<std::array<float, 4>> Geometry::map(const Box& box) const {
  const double width = size.width;
  const double height = size.height;
  const auto x = [&](double value) {
    const double scaled = std::clamp(value * (width / source.width), 0.0, width);
    return float(flip ? width - scaled : scaled);
  };
  const auto y = [&](double value) {
    return float(std::clamp(value * (height / source.height), 0.0, height));
  };
  const std::array mapped = {x(box[flip ? 2 : 0]), y(box[1]), x(box[flip ? 0 : 2]), y(box[3])};
  if (mapped[2] <= mapped[0] || mapped[3] <= mapped[1]) return std::nullopt;
  return mapped;
}

// The very steps of detectron2, so that sizes agree with it to the pixel.
void ResizeShortestEdge::apply(Geometry& geometry, Random& random) const {
  const double shortest = sizes[random.below(sizes.size())];
  double width = geometry.size.width;
  double height = geometry.size.height;
  double& longer = height < width ? width : height;
  double& shorter = height < width ? height : width;
  longer *= shortest / shorter;
  shorter = shortest;
  if (max_size && longer > *max_size) {
    const double scale = *max_size / longer;
    longer *= scale;
    shorter *= scale;
  }
  const auto whole = [](double side) { return std::max<int64_t>(1, int64_t(std::floor(side + 0.5))); };
  try {
    geometry.size = image::checked_size(whole(width), whole(height));
  } catch (const Error& error) {
    fail(error.fault(), "after resizing, ", error.what(), " (set max_size)");
  }
}

Geometry compose(const std::vector<Transform>& transforms, image::Size source, Random random) {
  Geometry geometry{source, source};
  for (const Transform& transform : transforms) {
    std::visit([&](const auto& step) { step.apply(geometry, random); }, transform);
  }
  return geometry;
}

}  // namespace onecopy::pipeline
