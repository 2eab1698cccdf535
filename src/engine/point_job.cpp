#include "engine/point_job.h"

#include "os/stopwatch.h"
#include "points/cloud.h"

namespace onecopy::pipeline {
namespace {

void check_cloud_size(uint64_t bytes) {
  constexpr uint64_t kMaxBytes = uint64_t{1} << 30;
  if (bytes > kMaxBytes)
    fail(Fault::kBadInput, "a file of points has ", bytes, " bytes, past the limit of 1 GiB");
}

}  // namespace

PointJob::PointJob(std::shared_ptr<const points::Recipe> recipe, uint64_t epoch, std::span<const Key> keys,
                   BatchMemory memory)
    : recipe_(std::move(recipe)), epoch_(epoch), memory_(std::move(memory)) {
  samples_.reserve(keys.size());
  for (const Key key : keys) samples_.push_back({key});
}

template <typename Work>
void PointJob::attempt(Sample& sample, Work work) noexcept {
  try {
    work();
  } catch (const std::exception& error) {
    const std::lock_guard lock(mutex_);
    if (!sample.error) sample.error = Error(Fault::kBadInput, error.what());
  }
}

Job::Counts PointJob::open() noexcept {
  for (size_t i = 0; i < samples_.size(); ++i) {
    Sample& sample = samples_[i];
    sample.first_item = items_.size();
    attempt(sample, [&] {
      const points::Scene& scene = sample.scene.emplace(*recipe_, epoch_, sample.key);
      files_.resize(items_.size() + scene.files.size());
      for (const std::string& name : scene.files) items_.push_back({i, &name});
    });
  }
  return {samples_.size(), items_.size()};
}

size_t PointJob::read(size_t item, Buffer spare) noexcept {
  Buffer& content = files_[item] = std::move(spare);
  attempt(samples_[items_[item].sample],
          [&] { recipe_->storage->read(*items_[item].name, content, check_cloud_size); });
  return content.size();
}

void PointJob::plan(size_t sample, Workspace&) noexcept {
  Sample& own = samples_[sample];
  attempt(own, [&] {
    if (own.error || !own.scene) return;
    Stopwatch stopwatch;
    const std::span<const Buffer> files(&files_[own.first_item], own.scene->files.size());
    const size_t room = points::cloud_room(*recipe_, *own.scene, files);
    {
      const std::lock_guard lock(mutex_);
      own.points = memory_.take(Content::kPoints, room);
    }
    own.point_count =
        points::write_cloud(*recipe_, *own.scene, files, reinterpret_cast<float*>(own.points.get()));
    own.seconds = stopwatch.lap();
  });
}

size_t PointJob::allocate() noexcept {
  has_clouds_ = true;
  return memory_.bytes();
}

Buffer PointJob::release_file(size_t item) noexcept {
  return has_clouds_ ? std::move(files_[item]) : Buffer();
}

void PointJob::finish() noexcept {
  for (size_t i = 0; i < samples_.size(); ++i) {
    Sample& sample = samples_[i];
    result.seconds += sample.seconds;
    if (sample.error) {
      result.failures.push_back(*sample.error);
    } else if (auto& scene = sample.scene) {
      result.samples.push_back({i, std::move(scene->note), std::move(sample.points), sample.point_count,
                                std::move(scene->instances), scene->draws});
    }
  }
  samples_.clear();
}

}  // namespace onecopy::pipeline
