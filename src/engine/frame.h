#pragma once

#include <optional>
#include <vector>

#include "engine/input.h"
#include "engine/order.h"
#include "engine/sample_sources.h"
#include "render/labels.h"
#include "render/task.h"

namespace onecopy::pipeline {

// These are the seconds on the clock that each stage took.
struct Seconds {
  double read = 0;
  double decode = 0;
  double transform = 0;
  double labels = 0;
};

// This is a frame's part of its batch's memory.
struct FrameMemory {
  uint8_t* pixels;        // null if the GPU has them
  cuda::BatchOnGpu* gpu;  // and otherwise this is null
  size_t number;          // within the batch
  uint8_t* label_map;
  MaskMemory masks;
  image::Size padded;
};

// A frame is one image on its way into a batch. It is read, planned and rendered. The batch's size
// depends on every image's, and must be known before any pixel is written. No stage throws: each sets
// `error`.
struct Frame {
  void read(Buffer spare) noexcept;
  // Writes the pixels into `memory`, makes the labels, and lets go of all that the plan held. For the GPU it
  // only lowers the plan, and keeps it until settle().
  void render(const Recipe& recipe, Workspace& workspace, const FrameMemory& memory) noexcept;
  // Ends a frame that was lowered. With `pixels`, the GPU has declined it, and it is rendered there after
  // all.
  void settle(Workspace& workspace, uint8_t* pixels) noexcept;
  // Call these only once it is planned, and has no error.
  // NOLINTBEGIN(bugprone-unchecked-optional-access)
  [[nodiscard]] Picture& planned() { return picture.value(); }
  [[nodiscard]] const Picture& planned() const { return picture.value(); }
  // NOLINTEND(bugprone-unchecked-optional-access)

  Key key = 0;  // the key of its sample
  uint32_t row = 0;
  std::shared_ptr<Input> input;
  std::string path;
  image::Size file_size;  // empty if it could not be read
  std::optional<Picture> picture;
  std::shared_ptr<SampleSources> sources;  // shared by the frames that were planned together
  std::unique_ptr<const SamplePlan> plan;
  RenderTask task;  // of that plan
  std::vector<Draw> draws;
  size_t mask_bytes = 0;  // what `masks` needs room for, once planned
  uint8_t* masks = nullptr;
  Labels labels;
  Seconds seconds;
  Input::Remarks remarks;
  Buffer spent_file;
  std::optional<Error> error;

 private:
  void let_go();
};

}  // namespace onecopy::pipeline
