#include "render/cuda/staging.h"

#include <algorithm>

namespace onecopy::cuda {
namespace {

constexpr size_t kLeastChunkBytes = size_t{256} << 10;
constexpr size_t kSmallBatchBytes = size_t{16} << 20;
constexpr size_t kMaxIdleChunks = 4;
constexpr size_t kBatchesRemembered = 8;

// The lower median, since an epoch's first batch also decodes the partners of those that follow.
size_t usual_of(std::deque<size_t> bytes) {
  if (bytes.empty()) return 0;
  std::ranges::sort(bytes);
  return bytes[(bytes.size() - 1) / 2];
}

}  // namespace

std::shared_ptr<Chunk> ChunkPool::take(size_t least) {
  std::unique_ptr<Chunk> chunk;
  std::vector<std::unique_ptr<Chunk>> misfits;
  std::unique_lock lock(mutex_);
  const size_t usual = usual_of(batch_bytes_);
  // Taking or freeing pinned memory stalls the GPU, so a chunk serves a wide range of batches.
  // Small batches vary more.
  const size_t spare = (usual + std::min(usual, kSmallBatchBytes)) / 4;
  const size_t wanted = aligned(std::max(least, usual + spare), kLeastChunkBytes);
  for (auto& each : std::exchange(idle_, {})) {
    if (each->size < usual + spare / 4 || each->size > 3 * wanted) {
      misfits.push_back(std::move(each));
    } else if (!chunk && each->size >= least) {
      chunk = std::move(each);
    } else {
      idle_.push_back(std::move(each));
    }
  }
  lock.unlock();
  misfits.clear();
  if (!chunk) {
    chunk = std::make_unique<Chunk>();
    chunk->host = pinned_(wanted);
    chunk->size = wanted;
    if (!chunk->host) return nullptr;
  }
  chunk->used = chunk->written = chunk->uploaded = 0;
  std::shared_ptr<Chunk> lent(chunk.release(), [pool = weak_from_this()](Chunk* released) {
    std::unique_ptr<Chunk> owned(released);
    if (const auto alive = pool.lock()) alive->give_back(std::move(owned));
  });
  const std::lock_guard for_lent(mutex_);
  lent_[lent->host.get()] = lent;
  return lent;
}

void ChunkPool::give_back(std::unique_ptr<Chunk> chunk) {
  if (!home_.is_current()) return;
  const std::lock_guard lock(mutex_);
  lent_.erase(chunk->host.get());
  idle_.push_back(std::move(chunk));
  if (idle_.size() <= kMaxIdleChunks) return;
  chunk = std::move(idle_.front());  // which is freed after the lock
  idle_.erase(idle_.begin());
}

Staged ChunkPool::find(const uint8_t* bytes, size_t size) {
  std::shared_ptr<Chunk> chunk;
  {
    const std::lock_guard lock(mutex_);
    if (const auto after = lent_.upper_bound(bytes); after != lent_.begin())
      chunk = std::prev(after)->second.lock();
  }
  if (!chunk) return {};
  const size_t offset = reinterpret_cast<uintptr_t>(bytes) - reinterpret_cast<uintptr_t>(chunk->host.get());
  return offset + size <= chunk->size ? Staged{chunk, offset, size} : Staged{};
}

void ChunkPool::note_batch(size_t bytes) {
  const std::lock_guard lock(mutex_);
  batch_bytes_.push_back(bytes);
  if (batch_bytes_.size() > kBatchesRemembered) batch_bytes_.pop_front();
}

Staged Staging::take(size_t size) {
  const size_t room = aligned(size);
  const std::lock_guard lock(mutex_);
  if (chunks_.empty() || chunks_.back()->size - chunks_.back()->used < room) {
    auto chunk = pool_->take(std::max(room, bytes_.load()));
    if (!chunk) throw OutOfMemory();
    chunks_.push_back(std::move(chunk));
  }
  bytes_ += room;
  const std::shared_ptr<Chunk>& chunk = chunks_.back();
  return {chunk, std::exchange(chunk->used, chunk->used + room), size};
}

std::shared_ptr<image::Image> Staging::new_image() {
  return std::make_shared<image::Image>([self = shared_from_this()](size_t size) -> uint8_t* {
    try {
      return self->take(size).host();
    } catch (const OutOfMemory&) {
      return nullptr;
    }
  });
}

void Staging::seal() {
  const std::lock_guard lock(mutex_);
  for (const auto& chunk : chunks_) chunk->written = chunk->used;
}

}  // namespace onecopy::cuda
