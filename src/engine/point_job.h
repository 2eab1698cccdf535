#pragma once

#include <mutex>

#include "engine/batch_memory.h"
#include "engine/job.h"
#include "engine/order.h"
#include "os/error.h"
#include "points/scene.h"

namespace onecopy::pipeline {

// This is a finished sample of points. It refers to nothing of the engine's.
struct PointSample {
  size_t place;  // in its batch
  std::string note;
  std::shared_ptr<uint8_t> points;  // null if its files have none
  size_t point_count;
  std::vector<points::Instance> instances;
  points::GlobalDraws draws;
};

// A sample that failed is left out, and has an entry in `failures` instead.
struct FinishedPoints {
  std::vector<PointSample> samples;
  std::vector<Error> failures;
  double seconds = 0;  // spent on the points
};

// This job makes a batch of point clouds. Boxes need no points, so each scene is drawn as the job opens, and
// its files are the items. Clouds are not padded, so each is made as it is planned, in a block of its own.
class PointJob final : public Job {
 public:
  PointJob(std::shared_ptr<const points::Recipe> recipe, uint64_t epoch, std::span<const Key> keys,
           BatchMemory memory);

  Counts open() noexcept override;
  size_t read(size_t item, Buffer spare) noexcept override;
  void plan(size_t sample, Workspace& workspace) noexcept override;
  [[nodiscard]] bool is_waiting() const noexcept override { return false; }
  size_t allocate() noexcept override;
  void render(size_t /*item*/, Workspace& /*workspace*/) noexcept override {}
  void finish() noexcept override;
  Buffer release_file(size_t item) noexcept override;

  FinishedPoints result;  // is complete after `finish`

 private:
  struct Sample {
    Key key = 0;
    std::optional<points::Scene> scene = std::nullopt;
    size_t first_item = 0;
    std::shared_ptr<uint8_t> points = nullptr;
    size_t point_count = 0;
    double seconds = 0;
    std::optional<Error> error = std::nullopt;
  };

  struct Item {
    size_t sample;
    const std::string* name;
  };

  // Runs `work`, and keeps its first error for that sample.
  template <typename Work>
  void attempt(Sample& sample, Work work) noexcept;

  std::shared_ptr<const points::Recipe> recipe_;
  uint64_t epoch_;
  std::vector<Sample> samples_;
  std::vector<Item> items_;
  std::vector<Buffer> files_;  // one for each item
  std::mutex mutex_;           // guards the memory, and the errors while files are read
  BatchMemory memory_;
  bool has_clouds_ = false;
};

}  // namespace onecopy::pipeline
