#include "render/cuda/batch_on_gpu.h"

#include <cmath>

#include "render/cuda/lowering.h"

namespace onecopy::cuda {
namespace {

// Past this many bytes of sources, the CPU renders the rest of a batch, or decodes it. docs/gpu.md states
// both.
constexpr size_t kMaxStagedBytes = size_t{384} << 20;
constexpr size_t kMaxDecodedBytes = size_t{384} << 20;

}  // namespace

BatchOnGpu::BatchOnGpu(const Client& client)
    : backend_(client.backend),
      staging_(std::make_shared<Staging>(client.chunks)),
      decoding_share_(backend_->decoding_share()) {}

std::shared_ptr<pipeline::LateImage> BatchOnGpu::takes(pipeline::ImageFile& file,
                                                       std::optional<pipeline::Resampled> resize) {
  if (!resize && file.late() && !file.late()->resize()) return file.late();
  const auto before = double(offered_files_++);
  const bool is_its_turn = std::ceil((before + 1) * decoding_share_) > std::ceil(before * decoding_share_);
  const size_t bytes = file.header().size.pixels() * 3;
  if (!is_its_turn || decoded_bytes_ + bytes > kMaxDecodedBytes) return nullptr;
  auto late = file.leave_for_later(std::move(resize));
  if (late) decoded_bytes_ += bytes;
  return late;
}

bool BatchOnGpu::allocate(size_t count, size_t stride) {
  staging_->seal();
  images_.resize(count);
  stride_ = stride;
  output_ = backend_->new_output(count * stride);
  return output_ != nullptr;
}

void BatchOnGpu::lower_finished(Lowered& image, pipeline::Workspace& workspace) {
  const pipeline::RenderTask& task = image.task;
  const Staged finished = staging_->take(task.image_bytes());
  task.write_image(finished.host(), workspace);
  const image::Size size{task.padded.width * int(task.format.depth), task.padded.height};
  const size_t row_bytes = size_t(size.width) * 3;
  image.program = {};
  Lowering lowering(image.program, *staging_);
  lowering.copy(lowering.from_host({finished.host(), size, row_bytes}), {Program::output(), size, row_bytes});
}

void BatchOnGpu::lower(size_t number, const pipeline::RenderTask& task, pipeline::Workspace& workspace) {
  if (is_out_of_memory_) return;
  Lowered& image = images_[number];
  image.task = task;
  try {
    if (staging_->bytes() > kMaxStagedBytes) return lower_finished(image, workspace);
    Lowering lowering(image.program, *staging_, [this](auto& file) { return takes(file, std::nullopt); });
    task.write_image(Program::output(), workspace, lowering);
    if (image.program.scratch_bytes() > kMaxScratchBytes) lower_finished(image, workspace);
  } catch (const OutOfMemory&) {
    is_out_of_memory_ = true;
  }
}

std::optional<ImagesOnGpu> BatchOnGpu::finish(std::span<const int64_t> numbers) {
  if (is_out_of_memory_) backend_->note_out_of_memory();
  if (is_out_of_memory_ || numbers.empty()) return std::nullopt;
  std::vector<const Lowered*> kept;
  kept.reserve(numbers.size());
  for (const int64_t number : numbers) kept.push_back(&images_[number]);
  auto done = backend_->submit(kept, *staging_, output_.get(), stride_);
  if (!done) return std::nullopt;
  return ImagesOnGpu{std::move(output_), std::move(done)};
}

}  // namespace onecopy::cuda
