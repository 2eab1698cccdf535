#pragma once

#include <vector>

#include "points/boxes.h"
#include "points/kernels.h"

namespace onecopy::points {

// This finds the boxes that hold a point. A grid over them rules out nearly all points at a glance.
class BoxGrid {
 public:
  // There must be a box.
  explicit BoxGrid(const std::vector<Box>& boxes);

  // Calls `found(point, box)` for each of the block's first `count` points that lies strictly inside a box.
  // The box is the first that holds it.
  template <typename Found>
  void for_each_held(Block& block, size_t count, Found found) const {
    kernels().find_cells(block, cells_);
    std::array<uint16_t, Block::kSize> near{};
    size_t near_count = 0;
    for (size_t i = 0; i < count; ++i) {
      const auto cell = uint32_t(block.cells[i]);
      near[near_count] = uint16_t(i);
      near_count += touched_[cell / 8] >> cell % 8 & 1;
    }
    for (size_t k = 0; k < near_count; ++k) {
      const size_t box = first_holding(block.at(near[k]), block.cells[near[k]] / 8);
      if (box < boxes_.size()) found(near[k], box);
    }
  }

 private:
  struct Turned {
    Box box;
    Turn back;
  };

  // Returns the number of boxes if none holds it.
  [[nodiscard]] size_t first_holding(Place place, int column) const;

  Cells cells_{};
  std::vector<Turned> boxes_;
  std::vector<uint8_t> touched_;   // has a bit for each cell, and so a byte for each column of them
  std::vector<uint64_t> patches_;  // box i sets bit i % 64 of the patches of columns that it touches
};

}  // namespace onecopy::points
