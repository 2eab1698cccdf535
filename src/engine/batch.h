#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/frame.h"
#include "engine/slab_pool.h"

namespace onecopy::pipeline {

class Batch {
 public:
  Batch(std::shared_ptr<const Recipe> recipe, uint64_t epoch, std::span<const Key> keys);

  // Once every frame is read: plans them, and takes memory for them all, padded to the largest.
  void plan(SlabPool& pool) noexcept;
  void render(size_t frame, Canvas& canvas) noexcept {
    frames[frame].render(*recipe_, canvas, {pixels(frame), label_map(frame), padded_});
  }
  // Once every frame is rendered: takes out each sample of which a frame failed, and closes the gaps.
  void set_failures_aside();

  [[nodiscard]] const Recipe& recipe() const { return *recipe_; }
  [[nodiscard]] image::Size padded() const { return padded_; }
  [[nodiscard]] uint8_t* pixels(size_t frame) const { return memory_->data() + frame * frame_bytes(); }
  [[nodiscard]] uint8_t* label_map(size_t frame) const { return label_maps_ + frame * label_map_bytes(); }
  // Owns the pixels, the label maps and the masks.
  [[nodiscard]] const std::shared_ptr<Mapping>& memory() const { return memory_; }

  std::vector<Frame> frames;    // each sample's, in turn
  std::vector<Error> failures;  // one for each sample that was taken out
  double starved_seconds = 0;   // that the threads had no work for want of its files

 private:
  [[nodiscard]] size_t frame_bytes() const { return padded_.pixels() * recipe_->format.pixel_bytes(); }
  [[nodiscard]] size_t label_map_bytes() const {
    return recipe_->dataset.has_label_maps ? padded_.pixels() : 0;
  }
  void allocate(SlabPool& pool);

  std::shared_ptr<const Recipe> recipe_;
  uint64_t epoch_;
  image::Size padded_;
  uint8_t* label_maps_ = nullptr;
  std::shared_ptr<Mapping> memory_ = std::make_shared<Mapping>(size_t{0});
};

}  // namespace onecopy::pipeline
