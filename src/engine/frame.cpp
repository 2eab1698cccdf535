#include "engine/frame.h"

#include "os/stopwatch.h"
#include "render/finish.h"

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

void Frame::render(const Recipe& recipe, Renderer& renderer, const Slot& slot) noexcept {
  if (error) return;
  try {
    Picture& finished = planned();
    Stopwatch stopwatch;
    renderer.decode_seconds = 0;
    write_image(finished, renderer, recipe.format, slot.pixels, slot.padded);
    seconds.decode += renderer.decode_seconds;
    seconds.transform += stopwatch.lap() - renderer.decode_seconds;
    if (finished.label_map) write_label_map(finished, renderer, slot.label_map, slot.padded);
    labels.make(finished, renderer, slot.masks);
    finished.image = finished.label_map = nullptr;
    finished.instances = {};
    remarks = input->remarks();
    if (!recipe.mixes) spent_file = input->take_content();
    seconds.labels += stopwatch.lap();
  } catch (const std::exception&) {
    error = input->current_error();
  }
  input = nullptr;
}

}  // namespace onecopy::pipeline
