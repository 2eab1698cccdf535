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

  // At least `size` bytes, of any content. They return to the pool when the last owner lets go.
  std::shared_ptr<Mapping> take(size_t size);

 private:
  void give_back(std::unique_ptr<Mapping> slab);

  size_t max_idle_;
  HomeProcess home_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<Mapping>> idle_;
};

}  // namespace onecopy::pipeline
