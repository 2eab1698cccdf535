#pragma once

#include "render/cuda/backend.h"

namespace onecopy::cuda {

// These are a batch's images on the GPU. They are complete once the event has happened.
struct ImagesOnGpu {
  std::shared_ptr<uint8_t> pixels;
  std::shared_ptr<const Event> done;
};

// This is one batch on its way to the GPU. Its stages follow each other as those of engine/job.h do. Up to
// the end, the caller must be ready to render the batch on the CPU after all.
class BatchOnGpu {
 public:
  explicit BatchOnGpu(const Client& client);

  // These two are for the images that samples share. The first returns an empty image in pinned memory. The
  // second returns null unless the GPU is to decode the file, and then to apply `resize`, if there is one.
  std::shared_ptr<image::Image> new_image() { return staging_->new_image(); }
  std::shared_ptr<pipeline::LateImage> takes(pipeline::ImageFile& file,
                                             std::optional<pipeline::Resampled> resize);

  // Decodes such images now, once the batch is planned, so that a bad one is known while plans can still
  // change.
  void decode(const Decoding::Images& images) {
    if (!images.empty()) backend_->decode(images, *staging_);
  }
  // Takes memory for `count` images, `stride` bytes apart. Returns false if the batch must go to the CPU.
  bool allocate(size_t count, size_t stride);
  // Reads an image's sources and lowers its plan. What the task borrows must last until finish(). It throws
  // as the task's own functions do.
  void lower(size_t number, const pipeline::RenderTask& task, pipeline::Workspace& workspace);
  // Queues those images, with no gap between them. Returns nothing if the batch must go to the CPU.
  std::optional<ImagesOnGpu> finish(std::span<const int64_t> numbers);

 private:
  // The host makes the image, which then only goes up.
  void lower_finished(Lowered& image, pipeline::Workspace& workspace);

  std::shared_ptr<Backend> backend_;
  std::shared_ptr<Staging> staging_;
  double decoding_share_;
  std::atomic<size_t> offered_files_ = 0;
  std::atomic<size_t> decoded_bytes_ = 0;
  std::atomic<bool> is_out_of_memory_ = false;
  std::vector<Lowered> images_;
  std::shared_ptr<uint8_t> output_;
  size_t stride_ = 0;
};

}  // namespace onecopy::cuda
