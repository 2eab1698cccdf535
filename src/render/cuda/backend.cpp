#include "render/cuda/backend.h"

#include <algorithm>
#include <set>

#include "os/error.h"
#include "os/stopwatch.h"

namespace onecopy::cuda {
namespace {

// These are compared whole. Of a later batch, only an image with a new form of operation is.
constexpr size_t kFirstBatchesChecked = 2;
// Each failed request makes torch empty its cache and wait for the GPU, so the next is put off.
constexpr int kBatchesAfterOutOfMemory = 16;
constexpr size_t kMostInFlight = 3;
constexpr double kBacklogSeconds = 0.001;

Decoding::Images late_images_in(std::span<const Lowered* const> images) {
  Decoding::Images found;
  for (const Lowered* image : images) {
    for (const Program::Buffer& buffer : image->program.buffers()) {
      if (const auto* late = std::get_if<std::shared_ptr<pipeline::LateImage>>(&buffer))
        found.push_back(*late);
    }
  }
  return found;
}

}  // namespace

Backend::Backend(const Libraries& libraries, const std::optional<std::string>& nvjpeg, int index,
                 StreamHandle stream, Allocator allocate)
    : device_(std::make_shared<Device>(libraries, index, stream)),
      allocate_(std::move(allocate)),
      decoding_(nvjpeg ? std::make_unique<Decoding>(*nvjpeg, device_) : nullptr) {}

Backend::~Backend() { trim(); }

std::shared_ptr<ChunkPool> Backend::new_chunk_pool() const {
  return std::make_shared<ChunkPool>([device = device_](size_t size) -> std::shared_ptr<uint8_t> {
    try {
      return device->pinned(size);
    } catch (const Error&) {  // which the next submission meets too, and reports
      return nullptr;
    }
  });
}

void Backend::trim() noexcept {
  if (!home_.is_current()) return;
  const std::unique_lock lock(mutex_, std::try_to_lock);
  if (!lock) return;
  try {
    const Device::Current current(*device_);
    device_->record()->wait();
    in_flight_.clear();
    being_queued_.clear();
    scratch_ = nullptr;
    scratch_size_ = 0;
  } catch (const std::exception& error) {
    problem_.set(error.what());
  }
}

Backend::Counts Backend::counts() const {
  return {batches_, out_of_memory_, decoding_ ? decoding_->count() : 0, checked_, *bytes_};
}

void Backend::note_taken(bool had_to_wait) {
  if (decoding_) decoding_->note_taken(had_to_wait);
}

bool Backend::takes_batch() {
  if (problem_.is_set() || !home_.is_current()) return false;
  if (batches_to_skip_ <= 0) return true;
  --batches_to_skip_;
  ++out_of_memory_;
  return false;
}

void Backend::note_out_of_memory() {
  ++out_of_memory_;
  batches_to_skip_ = kBatchesAfterOutOfMemory;
}

std::shared_ptr<uint8_t> Backend::new_output(size_t size) {
  if (problem_.is_set() || size == 0) return nullptr;
  try {
    if (auto output = allocate_(size)) return output;
    note_out_of_memory();
  } catch (const std::exception& error) {
    problem_.set(error.what());
  }
  return nullptr;
}

std::shared_ptr<uint8_t> Backend::counted(size_t size) {
  auto memory = allocate_(size);
  if (!memory) return nullptr;
  *bytes_ += size;
  uint8_t* address = memory.get();
  return {address, [memory = std::move(memory), bytes = bytes_, size](uint8_t*) mutable {
            *bytes -= size;
            memory = nullptr;
          }};
}

void Backend::release_finished() {
  while (!in_flight_.empty()) {
    const Event& done = *in_flight_.front().done;
    if (in_flight_.size() >= kMostInFlight) {
      done.wait();
    } else if (!done.has_happened()) {
      return;
    }
    in_flight_.pop_front();
  }
}

std::shared_ptr<const Event> Backend::queue(const Schedule& schedule, Staging& staging) {
  if (const size_t needed = schedule.scratch_bytes(); needed > scratch_size_) {
    const size_t size = std::max(needed, std::min(needed + needed / 2, kMaxScratchBytes));
    scratch_size_ = 0;
    scratch_ = nullptr;
    scratch_ = counted(size);
    if (!scratch_) throw OutOfMemory();
    scratch_size_ = size;
  }
  schedule.queue(
      *device_, staging, [this](size_t size) { return counted(size); }, scratch_.get(), being_queued_);
  auto done = device_->record();
  in_flight_.push_back({done, std::exchange(being_queued_, {})});
  return done;
}

void Backend::compare(const uint8_t* on_gpu, Bytes expected) const {
  std::vector<uint8_t> found(expected.size());
  device_->download(on_gpu, found);
  size_t wrong = 0;
  for (size_t at = 0; at < found.size(); ++at) wrong += found[at] != expected[at] ? 1 : 0;
  if (wrong != 0) {
    fail(Fault::kSystem, "an image from the GPU differs from the CPU's, in ", wrong, " of its ", found.size(),
         " bytes");
  }
}

bool Backend::check(const Lowered& image, const uint8_t* on_gpu, pipeline::Workspace& workspace) {
  // The CPU starts from what the hardware has decoded, so that the two must be equal.
  std::vector<pipeline::PixelSource> sources(image.task.sources.begin(), image.task.sources.end());
  for (pipeline::PixelSource& source : sources) {
    const auto late = source.file ? source.file->late() : source.late;
    if (late && late->on_device)
      source = {.pixels = downloaded(*device_, late->on_device.get(), late->size())};
  }
  pipeline::RenderTask task = image.task;
  task.sources = sources;
  std::vector<uint8_t> expected(task.image_bytes());
  try {
    task.write_image(expected.data(), workspace);
  } catch (const Error&) {
    return false;
  }
  compare(on_gpu, expected);
  ++checked_;
  for (const Program::Step& step : image.program.steps()) checked_forms_.insert(step.form);
  return true;
}

bool Backend::ensure_decoded(const Decoding::Images& images, Staging& staging) {
  Decoding::Images lacking;
  std::set<const pipeline::LateImage*> seen;
  for (const auto& image : images) {
    if (!image->on_device && seen.insert(image.get()).second) lacking.push_back(image);
  }
  if (lacking.empty()) return true;
  if (!decoding_) return false;
  try {
    const auto finishing = decoding_->decode(lacking, staging, [this](size_t size) { return counted(size); });
    Schedule schedule;
    for (const auto& [program, place] : finishing.programs) schedule.add(program, place);
    if (!finishing.programs.empty()) queue(schedule, staging);
    for (const auto& [on_gpu, expected] : finishing.expected)
      compare(on_gpu, {expected->row(0), expected->bytes()});
  } catch (const std::exception&) {
    for (const auto& image : lacking) image->on_device = nullptr;  // which may be unfinished
    throw;
  }
  return std::ranges::all_of(lacking, [](const auto& image) { return image->on_device != nullptr; });
}

std::shared_ptr<const Event> Backend::render(std::span<const Lowered* const> images, Staging& staging,
                                             uint8_t* output, size_t stride) {
  release_finished();
  if (!ensure_decoded(late_images_in(images), staging)) return nullptr;
  Schedule schedule;
  for (size_t i = 0; i < images.size(); ++i) schedule.add(images[i]->program, output + i * stride);
  auto done = queue(schedule, staging);
  staging.pool().note_batch(staging.bytes());

  const auto is_new = [&](const Program::Step& step) { return !checked_forms_.contains(step.form); };
  pipeline::Workspace workspace;
  for (size_t i = 0; i < images.size(); ++i) {
    const bool is_due =
        batches_ < kFirstBatchesChecked || std::ranges::any_of(images[i]->program.steps(), is_new);
    if (is_due && !check(*images[i], output + i * stride, workspace)) return nullptr;
  }
  ++batches_;
  return done;
}

void Backend::attempt(const std::function<void()>& work) noexcept {
  Stopwatch stopwatch;
  const std::lock_guard lock(mutex_);
  if (decoding_share() > 0 && stopwatch.lap() > kBacklogSeconds) decoding_->note_backlog();
  if (problem_.is_set()) return;
  try {
    const Device::Current current(*device_);
    work();
  } catch (const OutOfMemory&) {
    note_out_of_memory();
  } catch (const std::exception& error) {
    problem_.set(error.what());
  }
}

void Backend::decode(const Decoding::Images& images, Staging& staging) noexcept {
  attempt([&] { ensure_decoded(images, staging); });
}

std::shared_ptr<const Event> Backend::submit(std::span<const Lowered* const> images, Staging& staging,
                                             uint8_t* output, size_t stride) noexcept {
  std::shared_ptr<const Event> done;
  attempt([&] { done = render(images, staging, output, stride); });
  return done;
}

}  // namespace onecopy::cuda
