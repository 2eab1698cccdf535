#include "engine/image_job.h"

namespace onecopy::pipeline {

ImageJob::ImageJob(std::shared_ptr<const Recipe> recipe, const Extras& extras, const Positions& positions,
                   std::shared_ptr<Window> window, BatchMemory memory, bool keeps_draws,
                   std::shared_ptr<const cuda::Client> gpu)
    : recipe_(std::move(recipe)),
      extras_(extras),
      keys_(positions.keys.begin(), positions.keys.end()),
      positions_(positions),
      window_(std::move(window)),
      memory_(std::move(memory)),
      keeps_draws_(keeps_draws),
      gpu_(std::move(gpu)) {
  positions_.keys = keys_;
}

void ImageJob::fail_every_sample(const std::exception& error) {
  const auto* ours = dynamic_cast<const Error*>(&error);
  result = {};
  result.failures.assign(positions_.batch_size,
                         ours != nullptr ? *ours : Error(Fault::kSystem, error.what()));
}

Job::Counts ImageJob::open() noexcept {
  try {
    batch_ = std::make_unique<Batch>(recipe_, positions_, *window_, keeps_draws_, gpu_.get());
    return {batch_->sample_count(), batch_->frames.size()};
  } catch (const std::exception& error) {
    fail_every_sample(error);
    return {};
  }
}

size_t ImageJob::read(size_t item, Buffer spare) noexcept {
  Frame& frame = batch_->frames[item];
  frame.read(std::move(spare));
  return frame.error ? 0 : frame.input->bytes_read();
}

void ImageJob::plan(size_t sample, Workspace& workspace) noexcept { batch_->plan(sample, workspace); }

size_t ImageJob::allocate() noexcept {
  if (batch_) batch_->allocate(memory_);
  return memory_.bytes();
}

void ImageJob::render(size_t item, Workspace& workspace) noexcept { batch_->render(item, workspace); }

Buffer ImageJob::release_file(size_t item) noexcept {
  if (recipe_->mixes) return {};  // other samples may be using it
  Frame& frame = batch_->frames[item];
  return frame.input ? frame.input->take_content() : std::move(frame.spent_file);
}

void ImageJob::finish() noexcept {
  try {
    if (batch_) result = FinishedBatch::of(*batch_, extras_, memory_);
  } catch (const std::exception& error) {
    fail_every_sample(error);
  }
  batch_ = nullptr;
  window_ = nullptr;
}

}  // namespace onecopy::pipeline
