// Highway compiles this file once for each instruction set, and picks one at run time.
#include "recording/kernels.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <optional>

#include "image/kernels.h"
#include "image/row_writer.h"
#include "os/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recording/kernels.cpp"
#include <hwy/cache_control.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onecopy::recording::HWY_NAMESPACE {

#if HWY_TARGET == HWY_SCALAR || HWY_TARGET == HWY_EMU128

const Kernels* target_kernels() { return &scalar_kernels(); }

#else

namespace hn = hwy::HWY_NAMESPACE;

using image::kMaxVectorBytes;
using image::Row;
#include "image/vectors-inl.h"
// This builds on those vectors.
#include "image/hue-inl.h"

#include "recording/strips-inl.h"

// Each of these has a function that puts its kernels in the place of the scalar ones.
#include "recording/arrange-inl.h"
#include "recording/blur-inl.h"
#include "recording/color-inl.h"
#include "recording/floats-inl.h"
#include "recording/resample-inl.h"
#include "recording/tiles-inl.h"
#include "recording/warp-inl.h"

const Kernels* target_kernels() {
  static const Kernels own = [] {
    Kernels all = scalar_kernels();
    use_arrange(all);
    use_color(all);
    use_floats(all);
    use_warp(all);
    use_blur(all);
    use_resample(all);
    return all;
  }();
  return &own;
}

#endif

}  // namespace onecopy::recording::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onecopy::recording {

HWY_EXPORT(target_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace onecopy::recording
#endif
