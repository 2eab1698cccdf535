#include "pipeline/batch.h"

#include <algorithm>
#include <cstring>

namespace onecopy::pipeline {

void Batch::allocate(SlabPool& pool) noexcept {
  for (const Sample& sample : samples) {
    if (sample.error) continue;
    padded.width = std::max(padded.width, sample.geometry.size.width);
    padded.height = std::max(padded.height, sample.geometry.size.height);
  }
  try {
    if (padded.pixels() != 0) pixels = pool.take(samples.size() * 3 * padded.pixels());
  } catch (const std::exception& error) {
    padded = {};
    const Error no_memory(Fault::kSystem, concat(error.what(), " Use smaller batches or smaller images."));
    for (Sample& sample : samples) sample.error = no_memory;
  }
}

void Batch::set_failures_aside() {
  size_t kept = 0;
  for (size_t i = 0; i < samples.size(); ++i) {
    if (samples[i].error) {
      failed.push_back(std::move(samples[i]));
    } else if (kept++ != i) {
      std::memcpy(planes(kept - 1).data, planes(i).data, 3 * padded.pixels());
      samples[kept - 1] = std::move(samples[i]);
    }
  }
  samples.resize(kept);
}

}  // namespace onecopy::pipeline
