#pragma once

#include <optional>

#include "engine/finished_batch.h"
#include "engine/job.h"

namespace onecopy::pipeline {

// Makes a batch of images. Constructing it only copies the keys, since the trainer's thread does that.
class ImageJob final : public Job {
 public:
  // Jobs that share `window` must go to one engine. With `gpu`, the images are rendered there if they can be.
  ImageJob(std::shared_ptr<const Recipe> recipe, const Extras& extras, const Positions& positions,
           std::shared_ptr<Window> window, BatchMemory memory, bool keeps_draws = false,
           std::shared_ptr<const cuda::Client> gpu = nullptr);

  Counts open() noexcept override;
  size_t read(size_t item, Buffer spare) noexcept override;
  void plan(size_t sample, Workspace& workspace) noexcept override;
  [[nodiscard]] bool is_waiting() const noexcept override { return batch_ && batch_->is_waiting(); }
  size_t allocate() noexcept override;
  void render(size_t item, Workspace& workspace) noexcept override;
  void finish() noexcept override;
  Buffer release_file(size_t item) noexcept override;

  [[nodiscard]] const std::shared_ptr<const cuda::Client>& gpu() const { return gpu_; }

  FinishedBatch result;  // is complete after `finish`

 private:
  void fail_every_sample(const std::exception& error);

  std::shared_ptr<const Recipe> recipe_;
  Extras extras_;
  std::vector<Key> keys_;
  Positions positions_;  // refers to `keys_`
  std::shared_ptr<Window> window_;
  BatchMemory memory_;
  bool keeps_draws_;
  std::shared_ptr<const cuda::Client> gpu_;
  std::unique_ptr<Batch> batch_;  // from `open` until `finish`, unless it could not be opened
};

}  // namespace onecopy::pipeline
