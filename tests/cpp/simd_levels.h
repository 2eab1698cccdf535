#pragma once

// clang-format off: the first says which targets Highway has.
#include "os/simd_targets.h"
#include <hwy/targets.h>
// clang-format on
