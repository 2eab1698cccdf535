#pragma once

#include <vector>

#include "render/cuda/device.h"
#include "render/cuda/program.h"

namespace onecopy::cuda {

// The results of inner layers take at most this much of the GPU. A batch that needs more runs in waves.
inline constexpr size_t kMaxScratchBytes = size_t{256} << 20;

// A schedule puts a batch's programs side by side, so that one launch runs a level of them all. It is used
// under the backend's lock, and only borrows the programs.
class Schedule {
 public:
  // The program's own scratch must be within the limit. `output` is on the GPU.
  void add(const Program& program, uint8_t* output);

  [[nodiscard]] size_t scratch_bytes() const { return most_scratch_; }
  // Uploads all that the GPU lacks, and launches. Every thread must have finished writing to `staging`. It
  // adds to `held` the chunks that must last until that work is done, also if a call fails. If it throws
  // OutOfMemory, nothing is queued.
  void queue(const Device& device, Staging& staging, const Allocator& allocate, uint8_t* scratch,
             std::vector<std::shared_ptr<Chunk>>& held) const;

 private:
  struct Entry {
    const Program* program;
    uint8_t* output;
    size_t scratch_offset;
    size_t first_launch;
  };

  struct Launch {
    size_t first = 0;  // among all the operations
    uint32_t count = 0;
    uint32_t blocks = 0;
  };

  // Writes the operations in the order of their launches, with their addresses on the GPU.
  std::vector<Launch> link(uint8_t* scratch, Op* ops) const;

  std::vector<Entry> entries_;
  std::vector<size_t> launch_sizes_;
  size_t wave_start_ = 0;  // its first launch
  size_t wave_scratch_ = 0;
  size_t most_scratch_ = 0;
};

}  // namespace onecopy::cuda
