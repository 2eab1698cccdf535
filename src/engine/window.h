#pragma once

#include "engine/input.h"
#include "engine/order.h"

namespace onecopy::pipeline {

// These are some of a rank's order in an epoch: a batch's samples, and those around them that it may mix in.
struct Positions {
  uint64_t epoch;
  size_t start;  // the position of the first key
  std::span<const Key> keys;
  size_t batch_start;  // among the keys
  size_t batch_size;
};

// Partners come from near a sample in the order, so each image is decoded once, and kept until the window
// has passed it. That is only a saving: a batch that is submitted alone comes out the same.
class Window {
 public:
  // A sample's partners are among this many positions that end with it, or among the first so many of an
  // epoch.
  static constexpr size_t kLength = 128;

  // Returns an input for each key of the positions. Those that the last call had are the same objects.
  std::vector<std::shared_ptr<Input>> inputs(const std::shared_ptr<const Recipe>& recipe,
                                             const Positions& positions);

  std::shared_ptr<ImagePool> pool = std::make_shared<ImagePool>();

 private:
  std::shared_ptr<const Recipe> recipe_;
  uint64_t epoch_ = 0;
  size_t start_ = 0;
  std::vector<std::shared_ptr<Input>> inputs_;
};

}  // namespace onecopy::pipeline
