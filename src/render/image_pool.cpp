#include "render/image_pool.h"

namespace onecopy::pipeline {

std::shared_ptr<image::Image> ImagePool::take(image::Size size, int channels) {
  const size_t bytes = size.pixels() * channels;
  std::unique_ptr<image::Image> image;
  {
    const std::lock_guard lock(mutex_);
    // It must have about that size, or a small image could hold the memory of a huge one.
    const auto suits = [&](const auto& each) { return each->bytes() <= 2 * bytes; };
    if (const auto found = std::find_if(idle_.rbegin(), idle_.rend(), suits); found != idle_.rend()) {
      image = std::move(*found);
      idle_.erase(std::next(found).base());
      idle_bytes_ -= image->bytes();
    }
    lent_bytes_ += bytes;
  }
  if (!image) image = std::make_unique<image::Image>();
  image->resize(size, channels);
  return {image.release(), [pool = weak_from_this(), bytes](image::Image* released) {
            std::unique_ptr<image::Image> owned(released);
            if (const auto alive = pool.lock()) alive->give_back(std::move(owned), bytes);
          }};
}

std::shared_ptr<void> ImagePool::counted_bytes(std::shared_ptr<void> memory, size_t bytes) {
  {
    const std::lock_guard lock(mutex_);
    lent_bytes_ += bytes;
  }
  return {nullptr, [pool = weak_from_this(), memory = std::move(memory), bytes](void*) {
            if (const auto alive = pool.lock()) alive->give_back(nullptr, bytes);
          }};
}

bool ImagePool::is_within_budget() {
  const std::lock_guard lock(mutex_);
  return lent_bytes_ <= kBudgetBytes;
}

void ImagePool::give_back(std::unique_ptr<image::Image> image, size_t lent) {
  if (!home_.is_current()) return;
  const std::lock_guard lock(mutex_);
  lent_bytes_ -= lent;
  if (!image || idle_bytes_ + image->bytes() > kMaxIdleBytes) return;
  idle_bytes_ += image->bytes();
  idle_.push_back(std::move(image));
}

}  // namespace onecopy::pipeline
