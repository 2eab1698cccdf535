#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "io/storage.h"
#include "points/database.h"

namespace onecopy::points {

inline constexpr size_t kMaxColumns = 8;
// In place of a file's column, this stands for how long before the key frame a point was measured.
inline constexpr int kAgeColumn = -1;

// A file is rows of `width` float32 numbers, which start with x, y and z.
struct Layout {
  size_t width;
  std::vector<int> features;  // the columns that follow x, y and z in a sample
};

struct Sweeps {
  Layout layout;
  size_t count;
  bool takes_first;  // and otherwise it draws them
  bool drops_near;   // the points within a metre of the sensor, along x and y
  bool pads;         // a frame that lists none with copies of itself
};

struct Paste {
  std::shared_ptr<const ObjectDatabase> database;
  Layout layout;
  bool follows_ground;
};

// Each box, with its points, takes the first of some random moves that makes it collide with no other.
struct ObjectNoise {
  std::array<double, 3> deviations;
  pipeline::Interval angle;
  size_t tries;
};

// The scene is turned, scaled and shifted, in that order.
struct GlobalMove {
  pipeline::Interval angle;
  pipeline::Interval scale;
  bool draws_scale;  // if not, it is the interval's start
  std::array<double, 3> deviations;
};

// These are the chances that y, and that x, changes its sign.
struct Mirror {
  double y_chance;
  double x_chance;
};

// These are the lowest x, y and z, and then the highest.
using Range = std::array<float, 6>;

// It keeps the boxes whose x and y lie strictly within, and wraps their yaw.
struct BoxFilter {
  Range range;
};

// It keeps the labels from 0 up to `count`.
struct LabelFilter {
  int64_t count;
};

// There is at most one of each kind, and those that move points come in this order. Only Mirror may also come
// before GlobalMove.
using Step = std::variant<Paste, ObjectNoise, GlobalMove, Mirror, BoxFilter, LabelFilter>;

// A recipe holds all that a sample of points depends on, but for its epoch and its key.
struct Recipe {
  [[nodiscard]] size_t columns() const { return 3 + layout.features.size(); }

  std::shared_ptr<const store::Store> frames;
  std::shared_ptr<const io::Storage> storage;
  Layout layout;  // of a key frame
  std::optional<Sweeps> sweeps;
  std::vector<Step> steps;
  std::optional<Range> range;  // only the points strictly within are kept, after all the steps
  bool shuffles = false;
  // If this is set, a frame with no box before the steps or after them gives way to a random one, that often.
  std::optional<int> replacements;
  uint64_t seed = 0;
  // If there are any, the high half of a sample's key says which of these its draws follow.
  std::vector<std::vector<double>> scripts = {};
};

}  // namespace onecopy::points
