// Highway compiles this file once for each instruction set, and picks one at run time.
#include "points/kernels.h"

#include "os/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "points/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onecopy::points::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::CappedTag<float, 16> kFloats;
constexpr hn::RebindToSigned<decltype(kFloats)> kInts;

HWY_INLINE auto along(const Block& block, size_t axis, size_t at) {
  return hn::Load(kFloats, &block.axes[axis][at]);
}

HWY_INLINE auto all(float value) { return hn::Set(kFloats, value); }

inline void start(Block& block, float near) {
  for (size_t at = 0; at < Block::kSize; at += hn::Lanes(kFloats)) {
    const auto is_near = hn::And(hn::Lt(hn::Abs(along(block, 0, at)), all(near)),
                                 hn::Lt(hn::Abs(along(block, 1, at)), all(near)));
    hn::Store(hn::IfThenElseZero(hn::RebindMask(kInts, is_near), hn::Set(kInts, Block::kRemoved)), kInts,
              &block.dropped[at]);
  }
}

inline void transform(Block& block, const Affine& given) {
  const Affine affine = given;  // which no store can change
  for (size_t at = 0; at < Block::kSize; at += hn::Lanes(kFloats)) {
    const auto x = along(block, 0, at);
    const auto y = along(block, 1, at);
    const auto z = along(block, 2, at);
    for (size_t axis = 0; axis < 3; ++axis) {
      const auto flat = hn::Add(hn::Mul(x, all(affine[0][axis])), hn::Mul(y, all(affine[1][axis])));
      hn::Store(hn::Add(hn::Add(flat, hn::Mul(z, all(affine[2][axis]))), all(affine[3][axis])), kFloats,
                &block.axes[axis][at]);
    }
  }
}

HWY_INLINE auto cell_along(const Block& block, const Cells& cells, size_t axis, size_t at) {
  const auto cell =
      hn::Mul(hn::Sub(along(block, axis, at), all(cells.origin[axis])), all(cells.to_a_metre[axis]));
  const auto positive = hn::IfThenElseZero(hn::Gt(cell, all(0)), cell);
  return hn::ConvertTo(kInts, hn::Min(positive, all(float(Cells::kSides[axis] - 1))));
}

inline void find_cells(Block& block, const Cells& given) {
  static_assert(Cells::kSides[0] == 1 << 8 && Cells::kSides[2] == 1 << 3);
  const Cells cells = given;
  for (size_t at = 0; at < Block::kSize; at += hn::Lanes(kFloats)) {
    const auto column =
        hn::Add(hn::ShiftLeft<8>(cell_along(block, cells, 1, at)), cell_along(block, cells, 0, at));
    hn::Store(hn::Add(hn::ShiftLeft<3>(column), cell_along(block, cells, 2, at)), kInts, &block.cells[at]);
  }
}

inline void mark_outside(Block& block, const Place& low, const Place& high) {
  for (size_t at = 0; at < Block::kSize; at += hn::Lanes(kFloats)) {
    auto dropped = hn::Load(kInts, &block.dropped[at]);
    for (size_t axis = 0; axis < 3; ++axis) {
      const auto values = along(block, axis, at);
      const auto is_within = hn::And(hn::Gt(values, all(low[axis])), hn::Lt(values, all(high[axis])));
      dropped = hn::Or(dropped,
                       hn::IfThenZeroElse(hn::RebindMask(kInts, is_within), hn::Set(kInts, Block::kOutside)));
    }
    hn::Store(dropped, kInts, &block.dropped[at]);
  }
}

const Kernels* target_kernels() {
  static const Kernels own{start, transform, find_cells, mark_outside};
  return &own;
}

}  // namespace onecopy::points::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onecopy::points {

HWY_EXPORT(target_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace onecopy::points
#endif
