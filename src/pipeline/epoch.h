#pragma once

#include <chrono>
#include <memory>
#include <optional>
#include <vector>

#include "os/process.h"
#include "pipeline/batch.h"

namespace onecopy::pipeline {

struct EpochPlan {
  Recipe recipe;
  uint64_t epoch = 0;
  std::vector<uint32_t> order;
  size_t batch_size = 1;
  size_t depth = 2;  // batches under way or waiting for the caller
  int threads = 1;
  std::shared_ptr<SlabPool> pool;
};

// Threads that make one epoch's batches. The batches do not depend on how many threads there are.
class Epoch {
 public:
  explicit Epoch(EpochPlan plan);
  // Returns promptly: a thread that is stuck in a read is left to end by itself.
  ~Epoch();
  Epoch(const Epoch&) = delete;
  Epoch& operator=(const Epoch&) = delete;

  [[nodiscard]] bool is_finished() const;
  // The next batch. Empty if `patience` runs out first, or there is none left.
  std::optional<Batch> next(std::chrono::milliseconds patience);

 private:
  class Shared;
  HomeProcess home_;
  std::unique_ptr<std::shared_ptr<Shared>> shared_;
};

}  // namespace onecopy::pipeline
