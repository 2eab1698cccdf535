#pragma once

#include <atomic>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "image/decode.h"
#include "plan/layer.h"

namespace onecopy::pipeline {

// This is a plain, upright JPEG that is left for the GPU to decode. The host decodes it only if it turns out
// to need the pixels itself. Any thread may call.
class LateImage {
 public:
  struct File {
    std::string path;
    Buffer content;
    image::ImageInfo info;
    int subsampling;  // see image::subsampling_for_hardware
  };

  // `resize`, whose input is source 0, is done after the decoding.
  LateImage(std::shared_ptr<const File> file, std::optional<Resampled> resize)
      : file_(std::move(file)), resize_(std::move(resize)) {}

  [[nodiscard]] const std::shared_ptr<const File>& file() const { return file_; }
  [[nodiscard]] const std::optional<Resampled>& resize() const { return resize_; }
  [[nodiscard]] image::Size size() const { return resize_ ? resize_->size() : file_->info.size; }

  // Returns what the CPU makes of the file. It lasts as long as this object. It throws as a Decoder does.
  const image::Image& on_host();
  // Returns what is wrong with the file, if on_host() has found anything.
  [[nodiscard]] std::string damage() const;

  // Tells whether the hardware or the host has decoded it. Until then its scan may turn out to end early.
  std::atomic<bool> is_sound = false;
  // These are its pixels on the GPU, or null until a batch has needed them. The backend's lock guards them.
  std::shared_ptr<uint8_t> on_device;

 private:
  std::shared_ptr<const File> file_;
  std::optional<Resampled> resize_;
  mutable std::mutex mutex_;
  std::shared_ptr<const image::Image> pixels_;
  std::string damage_;
};

// Returns what `resize` makes of `decoded`, which is its source 0.
std::shared_ptr<const image::Image> resized_on_host(std::shared_ptr<const image::Image> decoded,
                                                    const Resampled& resize);

}  // namespace onecopy::pipeline
