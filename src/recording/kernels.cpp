// Highway compiles this file once for each instruction set, and picks one at run time.
#include "recording/kernels.h"

#include "os/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "recording/kernels.cpp"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onecopy::recording::HWY_NAMESPACE {

const Kernels* target_kernels() { return &scalar_kernels(); }

}  // namespace onecopy::recording::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onecopy::recording {

HWY_EXPORT(target_kernels);

const Kernels& kernels() { return *HWY_DYNAMIC_DISPATCH(target_kernels)(); }

}  // namespace onecopy::recording
#endif
