// Sources, and the operations themselves, go to the GPU through chunks of pinned memory. Each chunk has a
// twin there, and bytes keep their offset. A batch nearly always fits into one chunk, and so goes up in one
// copy. A chunk lasts while any image in it does, so an image that later batches mix in is there already.
#pragma once

#include <atomic>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <vector>

#include "image/image.h"
#include "os/process.h"

namespace onecopy::cuda {

// The host or the GPU has no memory for a batch, which then goes to the CPU.
struct OutOfMemory : std::exception {};

// Returns memory, or null if there is none.
using Allocator = std::function<std::shared_ptr<uint8_t>(size_t size)>;

// Everything in a chunk or in the GPU's memory starts on a multiple of this.
inline constexpr size_t kAlignment = 256;

inline size_t aligned(size_t size, size_t multiple = kAlignment) {
  return (size + multiple - 1) / multiple * multiple;
}

struct Chunk {
  std::shared_ptr<uint8_t> host;
  size_t size = 0;
  size_t used = 0;                  // its Staging's lock guards this
  std::atomic<size_t> written = 0;  // the bytes before this will not change
  // The backend's lock guards these two.
  std::shared_ptr<uint8_t> twin;  // null until it is first needed
  size_t uploaded = 0;
};

// These bytes lie in a chunk.
struct Staged {
  [[nodiscard]] uint8_t* host() const { return chunk->host.get() + offset; }

  std::shared_ptr<Chunk> chunk;
  size_t offset = 0;
  size_t size = 0;
};

// The pool reuses chunks, and sizes them by the latest batches. Any thread may call; make it with
// std::make_shared. Whoever queues a copy from a chunk must hold the chunk until that copy is done.
class ChunkPool : public std::enable_shared_from_this<ChunkPool> {
 public:
  explicit ChunkPool(Allocator pinned) : pinned_(std::move(pinned)) {}

  // Returns an empty chunk of at least `least` bytes, or null.
  std::shared_ptr<Chunk> take(size_t least);
  // The result has no chunk if the bytes lie in none.
  Staged find(const uint8_t* bytes, size_t size);
  void note_batch(size_t bytes);

 private:
  void give_back(std::unique_ptr<Chunk> chunk);

  Allocator pinned_;
  HomeProcess home_;
  std::mutex mutex_;  // no memory is taken or freed under it, since that may need Python's GIL
  std::vector<std::unique_ptr<Chunk>> idle_;
  std::map<const uint8_t*, std::weak_ptr<Chunk>> lent_;
  std::deque<size_t> batch_bytes_;
};

// This is one batch's pinned memory. Any thread may call; make it with std::make_shared.
class Staging : public std::enable_shared_from_this<Staging> {
 public:
  explicit Staging(std::shared_ptr<ChunkPool> pool) : pool_(std::move(pool)) {}

  // Throws OutOfMemory.
  Staged take(size_t size);
  // Returns an empty image, whose pixels will lie here if there is room. It keeps this object alive.
  std::shared_ptr<image::Image> new_image();
  // Says that all that was taken so far is written.
  void seal();

  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] ChunkPool& pool() const { return *pool_; }

 private:
  std::shared_ptr<ChunkPool> pool_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<Chunk>> chunks_;
  std::atomic<size_t> bytes_ = 0;
};

}  // namespace onecopy::cuda
