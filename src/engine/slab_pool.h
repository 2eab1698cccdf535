#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "os/mapping.h"
#include "os/process.h"

namespace onecopy::pipeline {

// Ordinary memory for one array of each batch. Reusing it matters: the kernel takes longer to hand out a
// fresh page than the resize takes to fill it. Any thread may call; make it with std::make_shared.
class SlabPool : public std::enable_shared_from_this<SlabPool> {
 public:
  // Slabs wait for reuse while there are under `max_idle` of them, or they hold under `max_idle_bytes`.
  explicit SlabPool(size_t max_idle, size_t max_idle_bytes = 0)
      : max_idle_(max_idle), max_idle_bytes_(max_idle_bytes) {}

  // After each run of this many uses, a slab frees the pages that none of them needed. Otherwise every
  // slab would grow to the largest batch of the whole training.
  static constexpr int kUsesPerTrim = 8;

  // Returns at least `size` bytes, of any content. They come back when the last owner lets go.
  std::shared_ptr<uint8_t> take(size_t size);

 private:
  struct Slab {
    void enlarge(size_t needed);
    void count_use(size_t used);

    std::unique_ptr<Mapping> memory;
    size_t size = 0;
    int uses = 0;  // since the last trim
    size_t largest_use = 0;
  };

  void give_back(std::unique_ptr<Slab> slab);

  size_t max_idle_;
  size_t max_idle_bytes_;
  HomeProcess home_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slab>> idle_;
  size_t idle_bytes_ = 0;
};

}  // namespace onecopy::pipeline
