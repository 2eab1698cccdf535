#include "engine/slab_pool.h"

#include <algorithm>
#include <utility>

namespace onecopy::pipeline {
namespace {

constexpr size_t kHugePage = size_t{2} << 20;

size_t in_whole_huge_pages(size_t size) { return size + -size % kHugePage; }

}  // namespace

void SlabPool::Slab::count_use(size_t used) {
  largest_use = std::max(largest_use, used);
  if (++uses < kUsesPerTrim) return;
  uses = 0;
  memory->release_from(in_whole_huge_pages(std::exchange(largest_use, 0)));
}

void SlabPool::Slab::enlarge(size_t needed) {
  // Batches vary in size, and pages that are never written cost nothing.
  size = needed + needed / 2;
  if (size > kHugePage) size = in_whole_huge_pages(size);  // which the kernel aligns, and moves whole
  if (memory) return memory->grow(size);
  memory = std::make_unique<Mapping>(size);
}

std::shared_ptr<uint8_t> SlabPool::take(size_t size) {
  std::unique_ptr<Slab> slab;
  if (home_.is_current()) {
    const std::lock_guard lock(mutex_);
    if (!idle_.empty()) {
      slab = std::move(idle_.back());
      idle_.pop_back();
      idle_bytes_ -= slab->size;
    }
  }
  if (!slab) slab = std::make_unique<Slab>();
  if (slab->size < size) slab->enlarge(size);
  slab->count_use(size);
  const std::shared_ptr<Slab> lent(slab.release(), [pool = weak_from_this()](Slab* released) {
    std::unique_ptr<Slab> owned(released);
    if (const auto alive = pool.lock()) alive->give_back(std::move(owned));
  });
  return {lent, lent->memory->data()};
}

void SlabPool::give_back(std::unique_ptr<Slab> slab) {
  if (!home_.is_current()) return;
  const std::lock_guard lock(mutex_);
  if (idle_.size() >= max_idle_ && idle_bytes_ + slab->size > max_idle_bytes_) return;
  idle_bytes_ += slab->size;
  idle_.push_back(std::move(slab));
}

}  // namespace onecopy::pipeline
