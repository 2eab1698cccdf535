#pragma once

#include <algorithm>
#include <optional>
#include <vector>

#include "points/boxes.h"

namespace onecopy::points {

// This finds the boxes that hold a point. A grid over them, seen from above, rules out nearly all at a
// glance.
class BoxGrid {
 public:
  explicit BoxGrid(const std::vector<Box>& boxes);

  // Returns the first box that has the point strictly inside, if there is one.
  [[nodiscard]] std::optional<size_t> first_holding(float x, float y, float z) const {
    const uint64_t near = cells_[cell_along(1, y) * kSide + cell_along(0, x)];
    return near == 0 ? std::nullopt : first_among(near, x, y, z);
  }

 private:
  static constexpr size_t kSide = 64;

  struct Turned {
    Box box;
    Turn back;
  };

  // The outermost cells have no box, and take all that lies outside. So does the first for NaN.
  [[nodiscard]] size_t cell_along(size_t axis, float at) const {
    const float cell = (at - origin_[axis]) * cells_a_metre_[axis];
    return size_t(int(std::min(cell > 0 ? cell : 0, float{kSide - 1})));
  }
  [[nodiscard]] std::optional<size_t> first_among(uint64_t near, float x, float y, float z) const;

  std::vector<Turned> boxes_;
  std::array<float, 2> origin_{};
  std::array<float, 2> cells_a_metre_{};
  std::vector<uint64_t> cells_;  // box i sets bit i % 64 of those that it touches
};

}  // namespace onecopy::points
