#pragma once

#include "plan/sample_plan.h"
#include "render/pixel_source.h"
#include "render/renderer.h"

namespace onecopy::pipeline {

// A task is one image of a batch. It only borrows its plan and its sources.
//
// Its functions write all of `padded`: the image lies at the top left, and the rest is zeros, or
// kIgnoredLabel in a label map. They throw as a Renderer does, and the error does not name the file. Threads
// may call them at the same time, each with its own workspace, for tasks whose plans name no file in common.
struct RenderTask {
  [[nodiscard]] size_t image_bytes() const { return padded.pixels() * format.pixel_bytes(); }
  // `pixels` has room for image_bytes(), in the painter's memory. Every painter gives the same bytes.
  void write_image(uint8_t* pixels, Workspace& workspace, Painter& painter = cpu_painter()) const;
  // `labels` has room for a byte a pixel, on the host. Nothing is written if the plan has no label map.
  void write_label_map(uint8_t* labels, Workspace& workspace) const;

  const SamplePlan* plan = nullptr;
  PixelSources sources;
  image::Size padded;  // at least the plan's size
  image::Format format;
};

}  // namespace onecopy::pipeline
