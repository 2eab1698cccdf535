#pragma once

#include <chrono>
#include <memory>

#include "engine/job.h"
#include "os/process.h"

namespace onecopy::pipeline {

// How much an engine does at once. docs/pipeline.md states the bounds that follow from it.
struct Capacity {
  // These threads plan and render.
  int threads = 1;
  // One thread reads files. More start, up to this many, while the storage is slow, and end when it is not.
  int max_readers = 1;
  // Files are read ahead for one batch, eight items a thread and two a reader, or further while they take
  // under this.
  size_t read_ahead_bytes = size_t{8} << 20;
  // Past the first of these, a file that came quickly is not held but read again. Past the second, any is.
  size_t max_quick_file_bytes = size_t{64} << 20;
  size_t max_file_bytes = size_t{1} << 30;
  // Two batches are made ahead. More are, until each thread has two items, while they take under this.
  size_t render_ahead_bytes = size_t{64} << 20;
};

// Threads that run jobs, which come back in the order submitted. No batch depends on how many threads there
// are. One thread at a time may call, and only in the process that made the engine: in a forked child every
// method throws.
class Engine {
 public:
  struct Finished {
    std::unique_ptr<Job> job;
    double starved_seconds;  // for which threads had no work for want of files, since the job before
  };

  explicit Engine(const Capacity& capacity);
  // Returns promptly: a thread that is stuck in a read is left to end by itself.
  ~Engine();
  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;

  // Any number of jobs may wait, and those past the capacity cost nothing. `continues` makes the job count
  // as one batch with the job before it.
  void submit(std::unique_ptr<Job> job, bool continues = false);
  // Returns whether the oldest job, of which there must be one, is finished before `patience` runs out.
  bool wait(std::chrono::microseconds patience);
  // Hands over the oldest job, which must be finished.
  Finished take();
  // Drops every job without waiting for it. The engine's threads destroy them, and `leftovers` too.
  void cancel(std::shared_ptr<void> leftovers = nullptr);

 private:
  class Shared;
  [[nodiscard]] Shared& shared() const;

  HomeProcess home_;
  std::unique_ptr<std::shared_ptr<Shared>> shared_;
};

}  // namespace onecopy::pipeline
