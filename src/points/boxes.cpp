#include "points/boxes.h"

#include <algorithm>

#include "transforms/portable_math.h"

namespace onecopy::points {
namespace {

using Corner = Footprint::Corner;

// It is positive if `point` lies to the left of the line from `from` to `to`.
float side_of(Corner from, Corner to, Corner point) {
  return (point[1] - from[1]) * (to[0] - from[0]) - (to[1] - from[1]) * (point[0] - from[0]);
}

}  // namespace

Turn Turn::by(double angle) {
  return {float(pipeline::portable::cos(angle)), float(pipeline::portable::sin(angle))};
}

Footprint::Footprint(const Box& box) {
  constexpr std::array<Corner, 4> kShares{{{-0.5F, -0.5F}, {-0.5F, 0.5F}, {0.5F, 0.5F}, {0.5F, -0.5F}}};
  const Turn turn = Turn::by(box.yaw);
  for (size_t i = 0; i < corners_.size(); ++i) {
    const auto [x, y] = turn(kShares[i][0] * box.length, kShares[i][1] * box.width);
    corners_[i] = {box.x + x, box.y + y};
  }
  low_ = high_ = corners_[0];
  for (const Corner& corner : corners_) {
    low_ = {std::min(low_[0], corner[0]), std::min(low_[1], corner[1])};
    high_ = {std::max(high_[0], corner[0]), std::max(high_[1], corner[1])};
  }
}

bool Footprint::crosses(const Footprint& other) const {
  for (size_t i = 0; i < 4; ++i) {
    const Corner a = corners_[i];
    const Corner b = corners_[(i + 1) % 4];
    for (size_t j = 0; j < 4; ++j) {
      const Corner c = other.corners_[j];
      const Corner d = other.corners_[(j + 1) % 4];
      if ((side_of(a, c, d) > 0) != (side_of(b, c, d) > 0) &&
          (side_of(a, b, c) > 0) != (side_of(a, b, d) > 0))
        return true;
    }
  }
  return false;
}

bool Footprint::encloses(const Footprint& other) const {
  for (size_t i = 0; i < 4; ++i) {
    const auto is_inside = [&](Corner point) {
      return side_of(corners_[i], corners_[(i + 1) % 4], point) < 0;
    };
    if (!std::ranges::all_of(other.corners_, is_inside)) return false;
  }
  return true;
}

bool Footprint::collides_with(const Footprint& other) const {
  for (size_t axis = 0; axis < 2; ++axis) {
    if (std::min(high_[axis], other.high_[axis]) <= std::max(low_[axis], other.low_[axis])) return false;
  }
  return crosses(other) || encloses(other) || other.encloses(*this);
}

}  // namespace onecopy::points
