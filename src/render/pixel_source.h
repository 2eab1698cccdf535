#pragma once

#include <memory>
#include <span>

#include "render/image_file.h"

namespace onecopy::pipeline {

// A plan's leaf gets its pixels here. One of the three is set.
struct PixelSource {
  [[nodiscard]] bool is_set() const { return file || pixels || late; }

  // Only this plan uses the file, so the backend decodes just the region that the plan needs.
  std::shared_ptr<ImageFile> file = nullptr;
  // An image that several plans use, and a label map, are decoded whole before any backend sees them.
  std::shared_ptr<const image::Image> pixels = nullptr;
  // Or such an image is left for the GPU to decode.
  std::shared_ptr<LateImage> late = nullptr;
};

// FromSource::source is an index into this list. The list may hold sources that the plan does not name.
using PixelSources = std::span<const PixelSource>;

}  // namespace onecopy::pipeline
