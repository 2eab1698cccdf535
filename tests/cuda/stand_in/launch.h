#pragma once

#include <span>

#include "card.h"
#include "render/cuda/ops.h"

namespace stand_in {

using onecopy::cuda::Op;

// Runs every thread of a launch, in a scrambled order.
void run_launch(Card& gpu, std::span<const Op> ops, uint32_t blocks);

}  // namespace stand_in
