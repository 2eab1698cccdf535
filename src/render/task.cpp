#include "render/task.h"

#include "image/paint.h"
#include "transforms/noise.h"

namespace onecopy::pipeline {

void RenderTask::write_image(uint8_t* pixels, Workspace& workspace, Painter& painter) const {
  const Finish& finish = plan->finish;
  image::Target target{.data = pixels,
                       .format = format,
                       .padded = padded,
                       .size = plan->size(),
                       .picture = {},
                       .distortion = finish.distortion,
                       .distorts_fill = finish.distorts_fill};
  Renderer(workspace, sources, painter).write(plan->image, target);
  target.format.mean.fill(kNoiseMean);
  target.format.factor.fill(1 / kNoiseDeviation);
  for (const Erasure& erasure : finish.erasures) painter.erase(erasure, target);
}

void RenderTask::write_label_map(uint8_t* labels, Workspace& workspace) const {
  const std::optional<Resampled>& label_map = plan->label_map;
  if (!label_map) return;
  const image::Surface whole{labels, padded, size_t(padded.width), 1};
  const auto own = image::Rect::of(label_map->size());
  Renderer(workspace, sources).render({label_map->size(), 1, *label_map}, own, whole.part(own));
  image::paint_around(whole, own, {kIgnoredLabel});
}

}  // namespace onecopy::pipeline
