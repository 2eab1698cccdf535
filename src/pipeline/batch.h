#pragma once

#include <memory>
#include <vector>

#include "image/image.h"
#include "pipeline/sample.h"
#include "pipeline/slab_pool.h"

namespace onecopy::pipeline {

struct Batch {
  // Once every sample is prepared: takes memory for them all, padded to the largest.
  void allocate(SlabPool& pool) noexcept;
  // Once every sample is drawn: moves those that failed to `failed`, and closes the gaps.
  void set_failures_aside();

  [[nodiscard]] image::Planes planes(size_t sample) const {
    return {pixels->data() + sample * 3 * padded.pixels(), padded};
  }

  std::vector<Sample> samples;
  std::vector<Sample> failed;
  image::Size padded;
  std::shared_ptr<Mapping> pixels = std::make_shared<Mapping>(size_t{0});  // NCHW
};

}  // namespace onecopy::pipeline
