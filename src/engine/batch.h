#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/batch_memory.h"
#include "engine/frame.h"
#include "engine/window.h"

namespace onecopy::pipeline {

// A Batch holds the images of one batch while they are made. ImageJob calls it in the stages of engine/job.h:
// each frame is read, each sample is planned, memory is allocated, and each frame is rendered. A stage does
// not throw, but leaves its error in the frame.
class Batch {
 public:
  Batch(std::shared_ptr<const Recipe> recipe, const Positions& positions, Window& window,
        bool keeps_draws = false, const cuda::Client* gpu = nullptr);

  [[nodiscard]] size_t sample_count() const { return frames.size() / recipe_->view_count(); }
  // Draws one sample's parameters, and then decodes those of its shared images that no other thread has
  // taken up. Samples may be planned at the same time.
  void plan(size_t sample, Workspace& workspace) noexcept;
  // Tells whether a thread of another batch is still decoding an image that this one shares. It takes no
  // lock.
  [[nodiscard]] bool is_waiting() const noexcept;
  // Plans anew each sample of which a shared image has failed, and takes memory for all, padded to the
  // largest.
  void allocate(BatchMemory& memory) noexcept;
  // Renders one frame, or lowers it for the GPU, and makes its labels. Frames may be rendered at the same
  // time.
  void render(size_t frame, Workspace& workspace) noexcept;
  // Hands the lowered frames to the GPU, if there are any, or renders them here if it declines. Throws if
  // there is no memory for that.
  void finish_pixels(BatchMemory& memory);
  // Returns the frames of the samples in which none has failed.
  [[nodiscard]] std::vector<int64_t> frames_that_loaded() const;
  // Takes out each sample of which a frame failed, and closes the gaps. Every frame must be rendered.
  void set_failures_aside();

  [[nodiscard]] const Recipe& recipe() const { return *recipe_; }
  [[nodiscard]] bool keeps_draws() const { return keeps_draws_; }
  [[nodiscard]] image::Size padded() const { return padded_; }
  [[nodiscard]] image::Size instance_map_size() const;
  [[nodiscard]] size_t frame_bytes() const { return padded_.pixels() * recipe_->format.pixel_bytes(); }
  [[nodiscard]] uint8_t* label_map(size_t frame) const {
    return label_map_memory.get() + frame * label_map_bytes();
  }

  std::vector<Frame> frames;  // a sample's frames lie side by side
  std::vector<int32_t> instance_maps;
  std::vector<Error> failures;  // one for each sample that was taken out
  std::shared_ptr<uint8_t> pixel_memory;
  std::shared_ptr<const cuda::Event> rendered_on_gpu;  // if set, the pixels lie there
  std::shared_ptr<uint8_t> label_map_memory;
  std::shared_ptr<uint8_t> mask_memory;

 private:
  class Context;

  [[nodiscard]] uint8_t* pixels(size_t frame) const { return pixel_memory.get() + frame * frame_bytes(); }
  [[nodiscard]] size_t label_map_bytes() const { return recipe_->has_label_maps() ? padded_.pixels() : 0; }
  [[nodiscard]] int32_t* instance_map(size_t frame) {
    return instance_maps.data() + frame * instance_map_size().pixels();
  }
  // `together` have files of one size, and get the same parameters.
  void plan_alike(std::span<Frame* const> together, size_t sample, Workspace& workspace) noexcept;
  // Returns false, and leaves the frames unplanned, if an image that the plans need turned out to be bad.
  bool try_to_plan(std::span<Frame* const> together, size_t sample, Workspace& workspace);
  void complete_sources() noexcept;
  void take_memory(BatchMemory& memory);

  std::shared_ptr<const Recipe> recipe_;
  uint64_t epoch_;
  bool keeps_draws_;
  // These are the window's inputs from the position `window_start_` on, until every sample is planned.
  std::vector<std::shared_ptr<Input>> window_;
  std::span<const Key> window_keys_;  // the positions' own, which must last until then
  size_t window_start_;
  size_t first_position_;
  std::shared_ptr<ImagePool> image_pool_;
  std::shared_ptr<cuda::BatchOnGpu> gpu_;  // null while the batch is made on the CPU
  image::Size padded_;
};

}  // namespace onecopy::pipeline
