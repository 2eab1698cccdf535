#include "render/late_image.h"

#include "render/renderer.h"

namespace onecopy::pipeline {

std::shared_ptr<const image::Image> resized_on_host(std::shared_ptr<const image::Image> decoded,
                                                    const Resampled& resize) {
  auto resized = std::make_shared<image::Image>();
  resized->resize(resize.size());
  Workspace workspace;
  const std::array sources{PixelSource{.pixels = std::move(decoded)}};
  Renderer(workspace, sources).render(resize, *resized);
  return resized;
}

const image::Image& LateImage::on_host() {
  const std::lock_guard lock(mutex_);
  if (pixels_) return *pixels_;
  image::Decoder decoder;
  const auto decoded = std::make_shared<image::Image>();
  decoder.decode_into(file_->content.bytes(), file_->info, *decoded);
  if (!decoder.warning().empty()) damage_ = file_->path + ": " + decoder.warning();
  pixels_ = resize_ ? resized_on_host(decoded, *resize_) : decoded;
  is_sound = true;
  return *pixels_;
}

std::string LateImage::damage() const {
  const std::lock_guard lock(mutex_);
  return damage_;
}

}  // namespace onecopy::pipeline
