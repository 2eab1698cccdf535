#include "render/finish.h"

#include "image/paint.h"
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

}  // namespace

void write_image(const Picture& picture, Renderer& renderer, const image::Format& format, uint8_t* out,
                 image::Size padded) {
  const image::Target target{
      out, format, padded, picture.size(), {}, {}, picture.distortion(), picture.distorts_fill()};
  renderer.write(picture.resampled_image(), target);
  for (const Erasure& erasure : picture.erasures) erase(erasure, target);
}

void write_label_map(const Picture& picture, Renderer& renderer, uint8_t* out, image::Size padded) {
  const image::Surface whole{out, padded, size_t(padded.width), 1};
  const auto own = image::Rect::of(picture.size());
  renderer.render({picture.size(), 1, picture.resampled(picture.label_map, kIgnoredLabel)}, own,
                  whole.part(own));
  image::paint_around(whole, own, {kIgnoredLabel});
}

}  // namespace onecopy::pipeline
