#include "render/cpu/cpu_backend.h"

#include "image/paint.h"
#include "render/cpu/renderer.h"
#include "transforms/random.h"

namespace onecopy::pipeline {
namespace {

// Noise is made as pixel values and converted like them, so it has steps of 1/32 and ends at 4 deviations.
void erase(const Erasure& erasure, const image::Target& target) {
  constexpr float kDeviation = 32;
  const size_t width = erasure.rect.x.size();
  std::vector<uint8_t> levels(3 * width, 128);
  image::Format format = target.format;
  format.mean.fill(128);
  format.factor.fill(1 / kDeviation);
  Random random{erasure.noise_seed.value_or(0)};
  for (int y = erasure.rect.y.begin; y < erasure.rect.y.end; ++y) {
    if (erasure.noise_seed) {
      for (uint8_t& level : levels)
        level = uint8_t(std::clamp(128.5 + kDeviation * random.normal(), 0.0, 255.0));
    }
    image::kernels().convert({levels.data(), &levels[width], &levels[2 * width]}, width, format, std::nullopt,
                             target.row(erasure.rect.x.begin, y));
  }
}

void write_image(const RenderTask& task, const image::Format& format, Renderer& renderer) {
  const Finish& finish = task.plan->finish;
  const image::Target target{.data = task.pixels,
                             .format = format,
                             .padded = task.padded,
                             .size = task.plan->size(),
                             .picture = {},
                             .distortion = finish.distortion,
                             .distorts_fill = finish.distorts_fill};
  renderer.write(task.plan->image, target);
  for (const Erasure& erasure : finish.erasures) erase(erasure, target);
}

void write_label_map(const Resampled& label_map, const RenderTask& task, Renderer& renderer) {
  const image::Surface whole{task.label_map, task.padded, size_t(task.padded.width), 1};
  const auto own = image::Rect::of(label_map.size());
  renderer.render({label_map.size(), 1, label_map}, own, whole.part(own));
  image::paint_around(whole, own, {kIgnoredLabel});
}

}  // namespace

void CpuBackend::render(std::span<RenderTask> tasks, const image::Format& format,
                        Workspace& workspace) const noexcept {
  for (RenderTask& task : tasks) {
    try {
      Renderer renderer(workspace, task.sources);
      write_image(task, format, renderer);
      if (const auto& label_map = task.plan->label_map) write_label_map(*label_map, task, renderer);
    } catch (const std::exception&) {
      task.error = std::current_exception();
    }
  }
}

}  // namespace onecopy::pipeline
