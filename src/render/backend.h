// This is the seam between what a batch looks like and what makes its pixels.
#pragma once

#include <exception>
#include <span>

#include "image/format.h"
#include "plan/sample_plan.h"
#include "render/pixel_source.h"
#include "render/workspace.h"

namespace onecopy::pipeline {

// A task is one plan, its sources, and its place in the batch's memory. The caller owns all three.
struct RenderTask {
  const SamplePlan* plan;
  PixelSources sources;
  image::Size padded;  // at least the plan's size
  uint8_t* pixels;     // room for `padded` in the batch's format
  uint8_t* label_map;  // room for `padded` at a byte a pixel, if the plan has a label map
  // The backend sets this if it cannot render the plan, and the task's memory then has any content. The
  // error does not name the file, since the caller knows more of it.
  std::exception_ptr error = nullptr;
};

// A backend turns plans into pixels. Every backend writes the same bytes for the same task.
class Backend {
 public:
  Backend() = default;
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;
  virtual ~Backend() = default;

  // Renders the tasks of a batch, or any part of them. It writes all of `padded`: the image lies at the top
  // left, and the rest is zeros, or kIgnoredLabel in a label map. One task's failure leaves the others alone.
  //
  // Threads may call it at the same time, each with its own workspace, for tasks whose plans name no file in
  // common. When it returns the memory is written, and it keeps no reference to a task.
  virtual void render(std::span<RenderTask> tasks, const image::Format& format,
                      Workspace& workspace) const noexcept = 0;
};

}  // namespace onecopy::pipeline
