#pragma once

#include <array>
#include <functional>
#include <memory>

#include "engine/slab_pool.h"

namespace onecopy::pipeline {

// A batch's large arrays. Each has a block of its own, so a program that keeps one keeps no other.
enum class Content : uint8_t {
  kPixels,
  kMasks,
  kLabelMaps,
  kInstanceMaps,
  kByteMaps,
  kClassMaps,
  kPoints,
  kCount
};

// The ordinary memory that an engine's batches reuse, for each content.
using SlabPools = std::array<std::shared_ptr<SlabPool>, size_t(Content::kCount)>;

SlabPools make_slab_pools(size_t max_idle_bytes);

// Where one batch gets its blocks. One thread at a time may call.
class BatchMemory {
 public:
  // Returns a fresh block that a GPU can copy from directly, or null for ordinary memory. We never reuse
  // such a block, since only its allocator knows when a copy has left it.
  using Pinned = std::function<std::shared_ptr<uint8_t>(Content content, size_t size)>;

  explicit BatchMemory(SlabPools pools, Pinned pinned = nullptr)
      : pools_(std::move(pools)), pinned_(std::move(pinned)) {}

  // Returns `size` bytes of any content, or null if `size` is 0. Throws if the system has none.
  std::shared_ptr<uint8_t> take(Content content, size_t size);
  // Adds memory that the batch has elsewhere, which limits how far the engine works ahead too.
  void count(size_t size) { bytes_ += size; }
  // Returns what the blocks so far cost. torch rounds a pinned block up to a power of two.
  [[nodiscard]] size_t bytes() const { return bytes_; }

 private:
  SlabPools pools_;
  Pinned pinned_;
  size_t bytes_ = 0;
};

}  // namespace onecopy::pipeline
