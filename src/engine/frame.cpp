#include "engine/frame.h"

#include "os/stopwatch.h"

namespace onecopy::pipeline {

void Frame::read(Buffer spare) noexcept {
  Stopwatch stopwatch;
  try {
    file_size = input->read(std::move(spare));
    path = input->path();
    seconds.read = stopwatch.lap();
  } catch (const std::exception&) {
    error = input->current_error();
  }
}

void Frame::render(const Recipe& recipe, Workspace& workspace, const FrameMemory& memory) noexcept {
  if (error) return;
  try {
    Picture& finished = planned();
    Stopwatch stopwatch;
    workspace.decode_seconds = 0;
    const SamplePlan plan = finished.plan();
    RenderTask task{&plan, sources->list(), memory.padded, memory.pixels, memory.label_map};
    recipe.backend->render({&task, 1}, recipe.format, workspace);
    if (task.error) std::rethrow_exception(task.error);
    seconds.decode += workspace.decode_seconds;
    seconds.transform += stopwatch.lap() - workspace.decode_seconds;
    labels.make(finished, workspace, memory.masks);
    finished.image = finished.label_map = nullptr;
    finished.instances = {};
    remarks = input->remarks();
    if (!recipe.mixes) spent_file = input->take_content();
    seconds.labels += stopwatch.lap();
  } catch (const std::exception&) {
    error = input->current_error();
  }
  input = nullptr;
  sources = nullptr;
}

}  // namespace onecopy::pipeline
