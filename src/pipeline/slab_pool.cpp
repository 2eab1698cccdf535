#include "pipeline/slab_pool.h"

namespace onecopy::pipeline {

std::shared_ptr<Mapping> SlabPool::take(size_t size) {
  constexpr size_t kHugePage = size_t{2} << 20;
  std::unique_ptr<Mapping> slab;
  if (home_.is_current()) {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      slab = std::move(idle_.back());
      idle_.pop_back();
    }
  }
  // Batches vary in size, and pages that are never written cost nothing.
  size_t roomy = size + size / 2;
  if (roomy > kHugePage) roomy += -roomy % kHugePage;  // which the kernel aligns, and moves whole
  if (!slab) slab = std::make_unique<Mapping>(roomy);
  if (slab->size() < size) slab->grow(roomy);
  return {slab.release(), [pool = weak_from_this()](Mapping* released) {
            std::unique_ptr<Mapping> owned(released);
            if (const auto alive = pool.lock()) alive->give_back(std::move(owned));
          }};
}

void SlabPool::give_back(std::unique_ptr<Mapping> slab) {
  if (!home_.is_current()) return;
  const std::lock_guard lock(mutex_);
  if (idle_.size() < max_idle_) idle_.push_back(std::move(slab));
}

}  // namespace onecopy::pipeline
