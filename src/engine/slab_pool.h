#pragma once

#include <functional>
#include <memory>
#include <mutex>
#include <vector>

#include "os/mapping.h"
#include "os/process.h"

namespace onecopy::pipeline {

// Memory for batches. Reusing it matters: the kernel takes longer to hand out a fresh page than
// the resize takes to fill it. Any thread may call; make it with std::make_shared.
class SlabPool : public std::enable_shared_from_this<SlabPool> {
 public:
  // Gives memory that a GPU can copy from directly, or null if there is none.
  using Pinned = std::function<std::shared_ptr<uint8_t>(size_t size)>;

  explicit SlabPool(size_t max_idle, Pinned pinned = nullptr)
      : max_idle_(max_idle), pinned_(std::move(pinned)) {}

  // After each run of this many uses, a slab frees the pages that none of them needed. Otherwise every
  // slab would grow to the largest batch of the whole training.
  static constexpr int kUsesPerTrim = 8;

  // At least `size` bytes, of any content. They return to the pool when the last owner lets go.
  std::shared_ptr<uint8_t> take(size_t size);

 private:
  struct Slab {
    void count_use(size_t used);

    // One of the two.
    std::shared_ptr<uint8_t> pinned;
    std::unique_ptr<Mapping> memory;
    size_t size = 0;
    int uses = 0;  // since the last trim
    size_t largest_use = 0;
  };

  void enlarge(Slab& slab, size_t size) const;
  void give_back(std::unique_ptr<Slab> slab);

  size_t max_idle_;
  Pinned pinned_;
  HomeProcess home_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slab>> idle_;
};

}  // namespace onecopy::pipeline
