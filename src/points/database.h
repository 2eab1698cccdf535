#pragma once

#include <memory>
#include <span>
#include <vector>

#include "points/records.h"
#include "transforms/random.h"

namespace onecopy::points {

// A scene is to have `wanted` objects of this label. The database has `count` of them, from `first_row` on.
struct Quota {
  int64_t label;
  int wanted;
  size_t first_row;
  size_t count;
};

// This holds the objects that are pasted into scenes. Any number of threads may call.
//
// mmdetection3d walks through each class's shuffled objects with a cursor, and a scene gets too few
// candidates where the cursor runs out. Here no draw may depend on another sample. So the cursor's place is
// drawn, from the distribution that it has in the long run over these frames.
class ObjectDatabase {
 public:
  ObjectDatabase(std::shared_ptr<const store::Store> objects, const std::vector<Quota>& quotas, double rate,
                 const store::Store& frames);

  // Draws candidates, class by class, and returns those that collide with nothing.
  [[nodiscard]] std::vector<ObjectRecord> objects_for(std::span<const Instance> scene,
                                                      pipeline::Random& random) const;

 private:
  struct Class {
    Quota quota;
    std::vector<double> at_most_left;  // the chance that the cursor has at most i + 1 objects before it
  };

  [[nodiscard]] size_t lacking(const Quota& quota, size_t present) const;
  [[nodiscard]] std::vector<double> cursor_chances(const Quota& quota,
                                                   std::span<const std::vector<int64_t>> scenes) const;

  std::shared_ptr<const store::Store> objects_;
  double rate_;
  std::vector<Class> classes_;
};

// Returns `count` different numbers under `bound`, in a random order.
std::vector<size_t> distinct_below(size_t bound, size_t count, pipeline::Random& random);

}  // namespace onecopy::points
