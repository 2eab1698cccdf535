// Highway compiles this file once for each instruction set, and picks one at run time.
#include "image/kernels.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <new>
#include <vector>

#include "image/scalar.h"
#include "os/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/kernels.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onecopy::image::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

const Kernels* target_kernels() { return &scalar_kernels(); }

#else

namespace hn = hwy::HWY_NAMESPACE;

inline auto zeroed_words(size_t count) {
  auto words = hwy::AllocateAligned<uint16_t>(count);
  if (!words) throw std::bad_alloc();
  std::fill_n(words.get(), count, 0);
  return words;
}

// Only whole cache lines are streamed: a part of one would be slower than a plain store.
inline void clear(uint8_t* out, size_t bytes) {
  constexpr size_t kLine = 64;
  const hn::CappedTag<uint8_t, kLine> d;
  const size_t head = std::min(bytes, -reinterpret_cast<uintptr_t>(out) % kLine);
  const size_t tail = head + (bytes - head) / kLine * kLine;
  std::memset(out, 0, head);
  for (size_t at = head; at < tail; at += hn::Lanes(d)) hn::Stream(hn::Zero(d), d, out + at);
  std::memset(out + tail, 0, bytes - tail);
  hwy::FlushStream();
}

#include "image/vectors-inl.h"
// The rest build on those vectors.
#include "image/hue-inl.h"
// These are the kernels.
#include "image/color-inl.h"
#include "image/convert-inl.h"
#include "image/cubic-inl.h"
#include "image/enlarge-inl.h"
#include "image/hsv-inl.h"
#include "image/shrink-inl.h"
#include "image/warp-inl.h"

const Kernels* target_kernels() {
  static const Kernels own{hwy::TargetName(HWY_TARGET),
                           enlarge,
                           shrink,
                           convert,
                           clear,
                           split,
                           join,
                           cubic_across,
                           cubic_down,
                           warp_bilinear,
                           warp_bicubic,
                           shift_hsv,
                           shift_hue,
                           to_grey,
                           enhance,
                           smooth,
                           blend};
  return &own;
}

#endif

}  // namespace onecopy::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onecopy::image {

HWY_EXPORT(target_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace onecopy::image
#endif
