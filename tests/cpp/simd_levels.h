#pragma once

// clang-format off: the first says which targets Highway has.
#include "os/simd_targets.h"
#include <hwy/targets.h>
// clang-format on

namespace onecopy::testing {

// Calls `check` with each of Highway's targets that this processor has, while that one is in use.
template <typename Check>
void at_every_simd_level(Check check) {
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    check(target);
  }
  hwy::SetSupportedTargetsForTest(0);
}

}  // namespace onecopy::testing
