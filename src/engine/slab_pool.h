#pragma once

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
  explicit SlabPool(size_t max_idle) : max_idle_(max_idle) {}

  // After each run of this many uses, a slab frees the pages that none of them needed. Otherwise every
  // slab would grow to the largest batch of the whole training.
  static constexpr int kUsesPerTrim = 8;

  // At least `size` bytes, of any content. They return to the pool when the last owner lets go.
  std::shared_ptr<Mapping> take(size_t size);

 private:
  struct Slab {
    explicit Slab(size_t size) : memory(size) {}
    void count_use(size_t size);

    Mapping memory;
    int uses = 0;  // since the last trim
    size_t largest_use = 0;
  };

  void give_back(std::unique_ptr<Slab> slab);

  size_t max_idle_;
  HomeProcess home_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Slab>> idle_;
};

}  // namespace onecopy::pipeline
