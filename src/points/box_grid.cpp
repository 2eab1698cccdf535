#include "points/box_grid.h"

#include <bit>
#include <cmath>

namespace onecopy::points {

BoxGrid::BoxGrid(const std::vector<Box>& boxes) : cells_(kSide * kSide) {
  if (boxes.empty()) return;
  const std::vector<Footprint> footprints(boxes.begin(), boxes.end());
  for (size_t axis = 0; axis < 2; ++axis) {
    float low = HUGE_VALF;
    float high = -HUGE_VALF;
    for (const Footprint& each : footprints) {
      low = std::min(low, each.low()[axis]);
      high = std::max(high, each.high()[axis]);
    }
    const float cell = std::max(high - low, 1.0F) / (kSide - 4);
    origin_[axis] = low - 2 * cell;
    cells_a_metre_[axis] = 1 / cell;
  }
  for (size_t i = 0; i < boxes.size(); ++i) {
    boxes_.push_back({boxes[i], Turn::by(-boxes[i].yaw)});
    const auto low = footprints[i].low();
    const auto high = footprints[i].high();
    for (size_t y = cell_along(1, low[1]); y <= cell_along(1, high[1]); ++y) {
      for (size_t x = cell_along(0, low[0]); x <= cell_along(0, high[0]); ++x)
        cells_[y * kSide + x] |= uint64_t{1} << i % 64;
    }
  }
}

std::optional<size_t> BoxGrid::first_among(uint64_t near, float x, float y, float z) const {
  for (size_t first = 0; first < boxes_.size(); first += 64) {
    for (uint64_t bits = near; bits != 0; bits &= bits - 1) {
      const size_t number = first + std::countr_zero(bits);
      if (number >= boxes_.size()) break;
      const auto& [box, back] = boxes_[number];
      const auto [along, across] = back(x - box.x, y - box.y);
      if (z > box.z && z < box.z + box.height && std::abs(along) < box.length / 2 &&
          std::abs(across) < box.width / 2)
        return number;
    }
  }
  return std::nullopt;
}

}  // namespace onecopy::points
