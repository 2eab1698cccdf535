#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace onecopy::pipeline {

struct Sampling {
  size_t batch_size = 1;
  bool shuffle = false;
  bool drop_last = false;
  uint64_t seed = 0;
  size_t rank = 0;
  size_t world_size = 1;
};

// The same on every rank. Without drop_last, the first samples are repeated to make it so.
size_t samples_per_rank(size_t count, const Sampling& sampling);

// The samples that this rank sees in `epoch`; each batch_size of them in turn are a batch. If
// `is_portrait` is given, one flag a sample, a batch holds one orientation, but for the leftovers.
std::vector<uint32_t> epoch_order(size_t count, const Sampling& sampling, uint64_t epoch,
                                  const std::vector<bool>& is_portrait);

}  // namespace onecopy::pipeline
