#include "points/box_grid.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace onecopy::points {
namespace {

constexpr int kSide = Cells::kSides[0];
constexpr int kPatchSide = 4;

size_t patch_of(int column) {
  return column / kSide / kPatchSide * (kSide / kPatchSide) + column % kSide / kPatchSide;
}

}  // namespace

BoxGrid::BoxGrid(const std::vector<Box>& boxes)
    : touched_(size_t{kSide} * kSide), patches_(patch_of(kSide * kSide - 1) + 1) {
  std::vector<Place> lows;
  std::vector<Place> highs;
  for (const Box& box : boxes) {
    const Footprint footprint(box);
    lows.push_back({footprint.low()[0], footprint.low()[1], box.z});
    highs.push_back({footprint.high()[0], footprint.high()[1], box.z + box.height});
    boxes_.push_back({box, Turn::by(-box.yaw)});
  }
  for (size_t axis = 0; axis < 3; ++axis) {
    const auto along = [axis](const Place& place) { return place[axis]; };
    const float low = std::ranges::min(lows, {}, along)[axis];
    // A cell is left free at each end, so that no point outside has to be looked at.
    const float cell =
        (std::ranges::max(highs, {}, along)[axis] - low + 0.01F) / (float(Cells::kSides[axis]) - 2.02F);
    cells_.origin[axis] = low - 1.01F * cell;
    cells_.to_a_metre[axis] = 1 / cell;
  }
  const auto cell_of = [&](const Place& place, size_t axis) {
    const float cell = (place[axis] - cells_.origin[axis]) * cells_.to_a_metre[axis];
    return int(std::min(cell > 0 ? cell : 0, float(Cells::kSides[axis] - 1)));
  };
  for (size_t i = 0; i < boxes.size(); ++i) {
    const auto layers = uint8_t((2 << cell_of(highs[i], 2)) - (1 << cell_of(lows[i], 2)));
    const int left = cell_of(lows[i], 0);
    const int right = cell_of(highs[i], 0);
    for (int y = cell_of(lows[i], 1); y <= cell_of(highs[i], 1); ++y) {
      for (int column = y * kSide + left; column <= y * kSide + right; ++column) {
        touched_[column] |= layers;
        patches_[patch_of(column)] |= uint64_t{1} << i % 64;
      }
    }
  }
}

size_t BoxGrid::first_holding(Place place, int column) const {
  const auto [x, y, z] = place;
  for (size_t first = 0; first < boxes_.size(); first += 64) {
    for (uint64_t bits = patches_[patch_of(column)]; bits != 0; bits &= bits - 1) {
      const size_t number = first + std::countr_zero(bits);
      if (number >= boxes_.size()) break;
      const auto& [box, back] = boxes_[number];
      const auto [along, across] = back(x - box.x, y - box.y);
      // One branch is foreseen more often than four.
      const float beyond =
          std::max(std::max(std::abs(along) - box.length / 2, std::abs(across) - box.width / 2),
                   std::max(box.z - z, z - (box.z + box.height)));
      if (beyond < 0) return number;
    }
  }
  return boxes_.size();
}

}  // namespace onecopy::points
