#pragma once

#include <chrono>
#include <memory>
#include <optional>

#include "engine/batch.h"
#include "os/process.h"

namespace onecopy::pipeline {

struct Capacity {
  int threads = 1;  // that decode
  // Threads that read files. More start, up to this many, while the storage is slow.
  int max_readers = 1;
  // Batches that have memory for their pixels. Of those submitted beyond that, only the files are read.
  size_t depth = 2;
};

// Threads that make batches, in the order submitted. No batch depends on how many threads there are.
class Engine {
 public:
  Engine(const Capacity& capacity, std::shared_ptr<SlabPool> pool);
  // Returns promptly: a thread that is stuck in a read is left to end by itself.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  void submit(Batch batch);
  // The oldest batch, of which there must be one. Empty if `patience` runs out first.
  std::optional<Batch> next(std::chrono::milliseconds patience);

 private:
  class Shared;
  [[nodiscard]] Shared& shared() const;

  HomeProcess home_;
  std::unique_ptr<std::shared_ptr<Shared>> shared_;
};

}  // namespace onecopy::pipeline
