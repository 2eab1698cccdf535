#include "engine/batch.h"

#include <algorithm>
#include <cstring>

#include "os/stopwatch.h"
#include "render/renderer.h"

namespace onecopy::pipeline {

namespace {

// This ends an attempt at a plan. It is no Error, so that no transform takes it for a bad partner of its own.
struct BadSource : std::exception {};

}  // namespace

class Batch::Context : public SampleContext {
 public:
  Context(const Batch& batch, size_t sample, SampleSources& sources, Workspace& workspace)
      : batch_(batch), position_(batch.first_position_ + sample), sources_(sources), workspace_(workspace) {}

  Picture partner(Random* random) override {
    const size_t end =
        std::min(std::max(position_ + 1, Window::kLength), batch_.window_start_ + batch_.window_keys_.size());
    const size_t count = std::min(end, Window::kLength);
    const size_t position = random != nullptr ? end - 1 - random->below(count) : position_;
    const size_t at = position - batch_.window_start_;
    // A recipe that does not mix keeps no window, since it only needs a partner in place of a refused sample.
    return sources_.add(batch_.recipe_->mixes
                            ? batch_.window_.at(at)
                            : std::make_shared<Input>(batch_.recipe_, row_of(batch_.window_keys_[at])));
  }

  void share(Picture& picture) override {
    if (batch_.recipe_->mixes) sources_.share(picture);
  }

  std::shared_ptr<image::Image> render(const Layer& layer, image::Rect region) override {
    if (!sources_.decode(workspace_)) throw BadSource();
    auto pixels =
        batch_.image_pool_->take(image::checked_size(region.x.size(), region.y.size()), layer.channels);
    Renderer(workspace_, sources_.list()).render(layer, region, pixels->surface());
    return pixels;
  }

  [[nodiscard]] std::vector<image::Size> sizes_in_batch() const override {
    std::vector<image::Size> sizes;
    for (const Frame& frame : batch_.frames) {
      if (frame.file_size.pixels() != 0) sizes.push_back(frame.file_size);
    }
    return sizes;
  }

  [[nodiscard]] Random batch_random() const override {
    return {batch_.recipe_->seed, batch_.epoch_, batch_.frames[0].key, Random::kBatch};
  }

  [[nodiscard]] uint64_t epoch() const override { return batch_.epoch_; }

 private:
  const Batch& batch_;
  size_t position_;
  SampleSources& sources_;
  Workspace& workspace_;
};

Batch::Batch(std::shared_ptr<const Recipe> recipe, const Positions& positions, Window& window,
             bool keeps_draws, const cuda::Client* gpu)
    : recipe_(std::move(recipe)),
      epoch_(positions.epoch),
      keeps_draws_(keeps_draws),
      window_keys_(positions.keys),
      window_start_(positions.start),
      first_position_(positions.start + positions.batch_start),
      image_pool_(window.pool) {
  if (gpu != nullptr && gpu->backend->takes_batch()) gpu_ = std::make_shared<cuda::BatchOnGpu>(*gpu);
  if (recipe_->mixes) window_ = window.inputs(recipe_, positions);
  frames.reserve(positions.batch_size * recipe_->view_count());
  for (size_t at = positions.batch_start; at < positions.batch_start + positions.batch_size; ++at) {
    const Key key = positions.keys[at];
    const Part& part = recipe_->part_with(row_of(key));
    for (const uint32_t row : part.dataset.views.rows(*part.dataset.source, row_of(key) - part.first_row,
                                                      {recipe_->seed, epoch_, key, Random::kViews})) {
      Frame& frame = frames.emplace_back();
      frame.key = key;
      frame.row = part.first_row + row;
      frame.input = recipe_->mixes ? window_[at] : std::make_shared<Input>(recipe_, frame.row);
    }
  }
}

void Batch::plan(size_t sample, Workspace& workspace) noexcept {
  const std::span views(&frames[sample * recipe_->view_count()], recipe_->view_count());
  std::vector<Frame*> like_first;
  for (Frame& frame : views) {
    if (frame.error) continue;
    if (frame.file_size == views[0].file_size) {
      like_first.push_back(&frame);
    } else {
      plan_alike(std::array{&frame}, sample, workspace);
    }
  }
  if (!like_first.empty()) plan_alike(like_first, sample, workspace);
}

// A plan is drawn before its images are decoded, and so before anyone knows that one is bad. The next attempt
// knows: it draws another partner, or fails if the image is the sample's own. The last attempt has only sound
// images, so it does not depend on which thread found a bad one, or when.
void Batch::plan_alike(std::span<Frame* const> together, size_t sample, Workspace& workspace) noexcept {
  try {
    while (!try_to_plan(together, sample, workspace)) continue;
  } catch (const std::exception&) {
    const Error error = together[0]->input->current_error();
    for (Frame* frame : together) frame->error = error;
  }
}

bool Batch::try_to_plan(std::span<Frame* const> together, size_t sample, Workspace& workspace) {
  Frame& first = *together[0];
  Stopwatch stopwatch;
  workspace.decode_seconds = 0;
  first.draws.clear();
  const auto sources = std::make_shared<SampleSources>(SharedMemory{image_pool_, gpu_});
  std::vector<Picture> pictures;
  try {
    pictures.reserve(together.size());
    for (Frame* frame : together) pictures.push_back(sources->add(frame->input));
    first.seconds.labels += stopwatch.lap();
    Random random{recipe_->seed, epoch_, first.key};
    if (!recipe_->scripts.empty()) random.follow(recipe_->scripts.at(first.key >> 32));
    Context context(*this, sample, *sources, workspace);
    ParamSampler(pictures, random, context, keeps_draws_ ? &first.draws : nullptr)
        .run_all(recipe_->transforms);
  } catch (const std::exception&) {
    // The error counts only if it did not come of drawing a bad image.
    if (sources->decode(workspace)) throw;
    return false;
  }
  if (!sources->decode_without_waiting(workspace)) return false;
  for (size_t i = 0; i < together.size(); ++i) {
    const auto [width, height] = pictures[i].size();
    if (recipe_->conventions.wanted.masks == MaskForm::kBits)
      together[i]->mask_bytes =
          pictures[i].boxes().size() * height * mask_row_bytes(width, recipe_->packs_masks);
    together[i]->picture = std::move(pictures[i]);
    together[i]->sources = sources;
  }
  first.seconds.decode += workspace.decode_seconds;
  first.seconds.transform += stopwatch.lap() - workspace.decode_seconds;
  return true;
}

bool Batch::is_waiting() const noexcept {
  return std::ranges::any_of(frames,
                             [](const Frame& frame) { return !frame.error && frame.sources->is_waiting(); });
}

// This nearly always just collects pixels that other threads have decoded.
void Batch::complete_sources() noexcept {
  Workspace workspace;
  if (gpu_ && recipe_->mixes) {
    cuda::Decoding::Images late;
    for (const Frame& frame : frames) {
      if (!frame.error && frame.sources->decode_without_waiting(workspace))
        std::ranges::move(frame.sources->late_images(), std::back_inserter(late));
    }
    gpu_->decode(late);
  }
  for (size_t i = 0; i < frames.size(); ++i) {
    while (!frames[i].error && !frames[i].sources->decode(workspace))
      plan(i / recipe_->view_count(), workspace);
  }
}

void Batch::allocate(BatchMemory& memory) noexcept {
  complete_sources();
  window_.clear();
  try {
    take_memory(memory);
  } catch (const std::exception& error) {
    padded_ = {};
    gpu_ = nullptr;
    const Error no_memory(Fault::kSystem, concat(error.what(), " Use smaller batches or smaller images."));
    for (Frame& frame : frames) frame.error = no_memory;
  }
}

image::Size Batch::instance_map_size() const {
  const WantedLabels& wanted = recipe_->conventions.wanted;
  if (wanted.masks != MaskForm::kOverlap) return {};
  return {padded_.width / wanted.mask_ratio, padded_.height / wanted.mask_ratio};
}

void Batch::take_memory(BatchMemory& memory) {
  const auto rounded_up = [](int side, int multiple) { return (side + multiple - 1) / multiple * multiple; };
  size_t mask_bytes = 0;
  for (const Frame& frame : frames) {
    if (frame.error) continue;
    const image::Size size = frame.planned().size();
    padded_.width = std::max(padded_.width, rounded_up(size.width, recipe_->pad_multiple.width));
    padded_.height = std::max(padded_.height, rounded_up(size.height, recipe_->pad_multiple.height));
    mask_bytes += frame.mask_bytes;
  }
  if (gpu_ && !gpu_->allocate(frames.size(), frame_bytes())) gpu_ = nullptr;
  if (gpu_) {
    memory.count(frames.size() * frame_bytes());
  } else {
    pixel_memory = memory.take(Content::kPixels, frames.size() * frame_bytes());
  }
  label_map_memory = memory.take(Content::kLabelMaps, frames.size() * label_map_bytes());
  mask_memory = memory.take(Content::kMasks, mask_bytes);
  instance_maps.resize(frames.size() * instance_map_size().pixels());
  uint8_t* masks = mask_memory.get();
  for (Frame& frame : frames) frame.masks = std::exchange(masks, masks + frame.mask_bytes);
}

void Batch::render(size_t frame, Workspace& workspace) noexcept {
  const MaskMemory masks{frames[frame].masks, instance_map(frame), size_t(instance_map_size().width),
                         recipe_->packs_masks};
  const bool is_unpadded = recipe_->is_ragged && !frames[frame].error;
  const image::Size size = is_unpadded ? frames[frame].planned().size() : padded_;
  frames[frame].render(*recipe_, workspace,
                       {gpu_ ? nullptr : pixels(frame), gpu_.get(), frame, label_map(frame), masks, size});
}

std::vector<int64_t> Batch::frames_that_loaded() const {
  const size_t views = recipe_->view_count();
  std::vector<int64_t> places;
  for (size_t first = 0; first < frames.size(); first += views) {
    const auto has_failed = [](const Frame& frame) { return frame.error.has_value(); };
    if (std::ranges::any_of(std::span(frames).subspan(first, views), has_failed)) continue;
    for (size_t view = 0; view < views; ++view) places.push_back(int64_t(first + view));
  }
  return places;
}

void Batch::finish_pixels(BatchMemory& memory) {
  if (!gpu_) return;
  if (auto images = gpu_->finish(frames_that_loaded())) {
    pixel_memory = std::move(images->pixels);
    rendered_on_gpu = std::move(images->done);
  } else {
    pixel_memory = memory.take(Content::kPixels, frames.size() * frame_bytes());
  }
  Workspace workspace;
  for (size_t i = 0; i < frames.size(); ++i)
    frames[i].settle(workspace, rendered_on_gpu ? nullptr : pixels(i));
}

void Batch::set_failures_aside() {
  const size_t views = recipe_->view_count();
  size_t kept = 0;
  for (size_t first = 0; first < frames.size(); first += views) {
    const size_t failed_before = failures.size();
    for (size_t i = first; i < first + views && failures.size() == failed_before; ++i) {
      // A plain copy would share its text with the window, by a count that ThreadSanitizer cannot see.
      if (const auto& error = frames[i].error) failures.emplace_back(error->fault(), error->what());
    }
    if (failures.size() != failed_before) continue;
    if (kept != first) {
      if (!rendered_on_gpu) std::memcpy(pixels(kept), pixels(first), views * frame_bytes());
      std::copy(label_map(first), label_map(first + views), label_map(kept));
      std::copy(instance_map(first), instance_map(first + views), instance_map(kept));
      std::move(&frames[first], &frames[first] + views, &frames[kept]);
    }
    kept += views;
  }
  frames.resize(kept);
}

}  // namespace onecopy::pipeline
