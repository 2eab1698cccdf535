// The engine's threads get pinned memory, and the GPU's, from torch. Any thread may call these allocators.
#pragma once

#include "bindings/bindings.h"
#include "engine/batch_memory.h"
#include "render/cuda/staging.h"

namespace onecopy::bindings {

// Returns an allocator that asks torch for a fresh pinned tensor each time.
pipeline::BatchMemory::Pinned pinned_by_torch(int device, bool pins_masks);
// Returns the same for tensors on that GPU.
cuda::Allocator on_gpu_by_torch(int device);

// Returns the tensor that has a block's memory, or null if the block is not one of torch's.
nb::handle tensor_of(const std::shared_ptr<uint8_t>& block);

}  // namespace onecopy::bindings
