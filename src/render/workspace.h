#pragma once

#include <memory>
#include <vector>

#include "image/decode.h"

namespace onecopy::pipeline {

// Each thread that decodes or renders owns one workspace, and reuses its memory from sample to sample. No
// result depends on what it holds.
struct Workspace {
  image::Decoder decoder;
  std::vector<std::unique_ptr<image::Image>> idle_images;  // for the results of inner layers
  // These two hold an image on its way to or from the pixel cache.
  std::shared_ptr<image::Image> decoded = std::make_shared<image::Image>();
  std::shared_ptr<image::Image> resized = std::make_shared<image::Image>();
  image::Image unpacked_mask;
  double decode_seconds = 0;  // grows with each decode, until the thread resets it
};

}  // namespace onecopy::pipeline
