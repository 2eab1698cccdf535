#pragma once

#include <memory>

#include "render/workspace.h"

namespace onecopy::pipeline {

// A Scratch borrows one of the workspace's images until the end of its scope.
class Scratch {
 public:
  explicit Scratch(Workspace& workspace) : workspace_(workspace) {}
  ~Scratch() {
    if (image_)
      workspace_.idle_images.push_back(std::move(image_));  // it has room, since `sized` reserved it
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;

  // Each call after the first reuses the same image.
  const image::Image& sized(image::Size size, int channels) {
    auto& idle = workspace_.idle_images;
    if (!image_ && idle.empty()) {
      idle.reserve(idle.capacity() + 1);
      image_ = std::make_unique<image::Image>();
    } else if (!image_) {
      image_ = std::move(idle.back());
      idle.pop_back();
    }
    image_->resize(size, channels);
    return *image_;
  }

 private:
  Workspace& workspace_;
  std::unique_ptr<image::Image> image_;
};

}  // namespace onecopy::pipeline
