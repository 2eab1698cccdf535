// These read the two stores that a table of `--fast` writes. python/onecopy/_fast/points.py has their fields.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "points/boxes.h"
#include "store/reader.h"
#include "store/value.h"

namespace onecopy::points {

struct SweepRecord {
  std::string path;
  // A point, as a row, is multiplied by the first three rows of this, and then the fourth is subtracted.
  std::array<std::array<float, 3>, 4> pose;
  float age;  // in seconds
};

struct FrameRecord {
  // Throws an Error for a record that the table has marked as one that only the framework can read.
  FrameRecord(const store::Store& frames, size_t row);

  std::string path;
  std::optional<std::vector<SweepRecord>> sweeps;
  std::vector<Instance> instances;
  std::optional<std::array<double, 4>> plane;  // the ground's normal and offset
  std::string note;                            // for the table
};

// Returns just a frame's labels, and none for a frame that cannot be read.
std::vector<int64_t> labels_of_frame(const store::Store& frames, size_t row);

// This is one object of a database to paste from.
class ObjectRecord {
 public:
  ObjectRecord(const store::Store& objects, size_t row);

  // Returns rows of float32, measured from the box's position.
  [[nodiscard]] std::string points() const;

  Instance instance{};

 private:
  store::Value record_;
};

}  // namespace onecopy::points
