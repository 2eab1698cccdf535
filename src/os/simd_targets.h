// Include this before any header of Highway.
#pragma once

// The pixel kernels need vectors of a known length, and whatever has SVE has NEON.
// SSE4 adds nothing that they use.
#define HWY_DISABLED_TARGETS (HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128 | HWY_RVV | HWY_SSE4)
