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
    plan = std::make_unique<const SamplePlan>(finished.plan());
    task = {plan.get(), sources->list(), memory.padded, recipe.format};
    if (memory.gpu != nullptr) {
      memory.gpu->lower(memory.number, task, workspace);
    } else {
      task.write_image(memory.pixels, workspace);
    }
    task.write_label_map(memory.label_map, workspace);
    seconds.decode += workspace.decode_seconds;
    seconds.transform += stopwatch.lap() - workspace.decode_seconds;
    labels.make(finished, workspace, memory.masks);
    finished.image = finished.label_map = nullptr;
    finished.instances = {};
    remarks = input->remarks();
    if (!recipe.mixes && memory.gpu == nullptr) spent_file = input->take_content();
    seconds.labels += stopwatch.lap();
  } catch (const std::exception&) {
    error = input->current_error();
  }
  if (memory.gpu == nullptr) let_go();
}

void Frame::settle(Workspace& workspace, uint8_t* pixels) noexcept {
  try {
    if (!error && pixels != nullptr) task.write_image(pixels, workspace);
    if (!error) remarks = input->remarks();
  } catch (const std::exception&) {
    error = input->current_error();
  }
  let_go();
}

void Frame::let_go() {
  input = nullptr;
  sources = nullptr;
  plan = nullptr;
}

}  // namespace onecopy::pipeline
