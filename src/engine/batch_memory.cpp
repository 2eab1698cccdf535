#include "engine/batch_memory.h"

#include <bit>

namespace onecopy::pipeline {

SlabPools make_slab_pools(size_t max_idle_bytes) {
  // Two batches are made ahead, and a loop holds two while it takes the next.
  constexpr size_t kMaxIdle = 4;
  SlabPools pools;
  for (auto& pool : pools) pool = std::make_shared<SlabPool>(kMaxIdle, max_idle_bytes);
  return pools;
}

std::shared_ptr<uint8_t> BatchMemory::take(Content content, size_t size) {
  if (size == 0) return nullptr;
  if (auto block = pinned_ ? pinned_(content, size) : nullptr) {
    bytes_ += std::bit_ceil(size);
    return block;
  }
  bytes_ += size;
  return pools_.at(size_t(content))->take(size);
}

}  // namespace onecopy::pipeline
