// These loops over points exist once for each instruction set, and all give the same bits.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace onecopy::points {

using Place = std::array<float, 3>;  // x, y and z

// A point, as a row, is multiplied by the first three rows of this, and the fourth is added.
using Affine = std::array<Place, 4>;

// A block is some points on their way through the steps. It stays in the processor's first cache. The kernels
// work on all of it, also past the last point.
struct alignas(64) Block {
  static constexpr size_t kSize = 256;
  // These are the bits of `dropped`.
  static constexpr int32_t kRemoved = 1;
  static constexpr int32_t kOutside = 2;

  [[nodiscard]] Place at(size_t i) const { return {axes[0][i], axes[1][i], axes[2][i]}; }

  std::array<std::array<float, kSize>, 3> axes;
  std::array<int32_t, kSize> dropped;
  std::array<int32_t, kSize> cells;
};

// A point's cell is (y * kSides[0] + x) * kSides[2] + z, each counted from the origin. The outermost cells
// take all that lies outside, and the first takes NaN too.
struct Cells {
  static constexpr std::array<int, 3> kSides{256, 256, 8};

  Place origin;
  Place to_a_metre;
};

struct Kernels {
  // It marks as removed just the points whose x and y are both closer to 0 than `near`.
  void (*start)(Block& block, float near);
  void (*transform)(Block& block, const Affine& affine);
  void (*find_cells)(Block& block, const Cells& cells);
  // It marks the points that are not strictly between `low` and `high`, as one that is not finite never is.
  void (*mark_outside)(Block& block, const Place& low, const Place& high);
};

// Returns the best kernels that this processor can run.
const Kernels& kernels();

}  // namespace onecopy::points
