#pragma once

#include <cstddef>

#include "os/buffer.h"

namespace onecopy::pipeline {

struct Workspace;

// A batch as the engine sees it, whatever kind of sample it has. A sample consists of one or more items,
// such as the images of a clip, and each item has its own files.
//
// The engine calls the stages below in their order, on its own threads. A stage starts only once every call
// of the stage before it has returned, and sees all that those wrote. Calls within a stage may overlap, and
// come in any order. No stage throws: the job keeps its errors for whoever takes it.
//
// A job that is cancelled gets no more calls. It is destroyed on any thread, with no lock held.
class Job {
 public:
  struct Counts {
    size_t samples = 0;
    size_t items = 0;
  };

  Job() = default;
  virtual ~Job() = default;
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;

  // Sets up what the other stages need. Jobs are opened one at a time, in the order submitted.
  virtual Counts open() noexcept = 0;
  // Reads an item's files, and returns how many bytes of them it now holds. Only this stage should wait for
  // the storage. `spare` is memory to read into.
  virtual size_t read(size_t item, Buffer spare) noexcept = 0;
  // Draws a sample's parameters, which settles its size. `workspace` is the calling thread's own.
  virtual void plan(size_t sample, Workspace& workspace) noexcept = 0;
  // Tells whether `allocate` would have to wait for work that a thread is doing within another job's `plan`
  // or `allocate`. The engine then finds other work. It asks under its lock, so this must never block.
  [[nodiscard]] virtual bool is_waiting() const noexcept = 0;
  // Takes the memory for the whole batch, and returns how many bytes that costs.
  virtual size_t allocate() noexcept = 0;
  // Writes an item into that memory.
  virtual void render(size_t item, Workspace& workspace) noexcept = 0;
  // Puts the batch into its final form and frees all else, so that taking it costs the caller nothing.
  virtual void finish() noexcept = 0;

  // Gives up the memory that holds an item's file, if the job can. The engine calls this right after
  // `render`. If it holds too many files, it also does so right after `read`, and `render` then reads again.
  virtual Buffer release_file(size_t item) noexcept = 0;
};

}  // namespace onecopy::pipeline
