#pragma once

#include "render/backend.h"

namespace onecopy::pipeline {

// This backend renders on the calling thread, one task after another. To use several cores, give each thread
// a part of the batch.
class CpuBackend : public Backend {
 public:
  void render(std::span<RenderTask> tasks, const image::Format& format,
              Workspace& workspace) const noexcept override;
};

}  // namespace onecopy::pipeline
