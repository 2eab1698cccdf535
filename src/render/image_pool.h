#pragma once

#include <memory>
#include <mutex>
#include <vector>

#include "image/image.h"
#include "os/process.h"

namespace onecopy::pipeline {

// The pool lends memory for the decoded images that samples share. Any thread may call; make it with
// std::make_shared.
class ImagePool : public std::enable_shared_from_this<ImagePool> {
 public:
  // Past this, an image is decoded anew for each sample that has it.
  static constexpr size_t kBudgetBytes = size_t{1} << 30;

  // Returns an image of any content. It returns to the pool when the last owner lets go.
  std::shared_ptr<image::Image> take(image::Size size, int channels);
  // Returns an image whose memory is not the pool's, and counts it against the budget while it lasts.
  template <typename Other>
  std::shared_ptr<Other> counted(std::shared_ptr<Other> image, image::Size size) {
    Other* address = image.get();
    return {counted_bytes(std::move(image), size.pixels() * 3), address};
  }
  [[nodiscard]] bool is_within_budget();

 private:
  static constexpr size_t kMaxIdleBytes = size_t{64} << 20;

  std::shared_ptr<void> counted_bytes(std::shared_ptr<void> memory, size_t bytes);
  // `image` may be null.
  void give_back(std::unique_ptr<image::Image> image, size_t lent);

  HomeProcess home_;
  std::mutex mutex_;
  std::vector<std::unique_ptr<image::Image>> idle_;
  size_t lent_bytes_ = 0;
  size_t idle_bytes_ = 0;
};

}  // namespace onecopy::pipeline
