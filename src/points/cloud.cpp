#include "points/cloud.h"

#include <cmath>
#include <utility>

#include "os/error.h"
#include "points/box_grid.h"

namespace onecopy::points {
namespace {

// python/onecopy/_fast/trial/tape.py has this too. A longer shuffle would take a trial too many draws.
constexpr size_t kMostShuffledByScript = 512;

constexpr Affine kIdentity{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {}}};

Affine in_floats(const std::array<std::array<double, 3>, 4>& rows) {
  Affine affine{};
  for (size_t i = 0; i < rows.size(); ++i)
    affine[i] = {float(rows[i][0]), float(rows[i][1]), float(rows[i][2])};
  return affine;
}

// These rows of a file go into a sample.
struct Rows {
  Bytes bytes;
  const Layout& layout;
  Affine to_key_frame = kIdentity;
  float age = 0;
  float near = 0;  // a point is dropped if its x and y are both closer to 0 than this
  bool is_scene = true;
};

template <typename Items>
std::optional<BoxGrid> grid_of(const Items& items) {
  std::vector<Box> boxes;
  boxes.reserve(items.size());
  for (const auto& item : items) boxes.push_back(item.box);
  return boxes.empty() ? std::nullopt : std::optional(BoxGrid(boxes));
}

// One pass takes each point through all the steps.
template <size_t kColumns>
class CloudWriter {
 public:
  CloudWriter(const Recipe& recipe, const Scene& scene, float* out)
      : moves_(scene.moves),
        pasted_(grid_of(scene.pasted)),
        moved_(grid_of(scene.moves)),
        affine_(in_floats(scene.affine)),
        range_(recipe.range.value_or(
            Range{-HUGE_VALF, -HUGE_VALF, -HUGE_VALF, HUGE_VALF, HUGE_VALF, HUGE_VALF})),
        points_(reinterpret_cast<Point*>(out)) {}

  // Returns whether any point lay outside the range. One that is not finite always does.
  bool add(const Rows& rows) {
    const size_t row_bytes = rows.layout.width * sizeof(float);
    int32_t marks = 0;
    for (Bytes rest = rows.bytes; !rest.empty();) {
      const size_t count = std::min(Block::kSize, rest.size() / row_bytes);
      const uint8_t* row = rest.data();
      for (size_t i = 0; i < count; ++i, row += row_bytes) {
        block_.axes[0][i] = load<float>(row);
        block_.axes[1][i] = load<float>(row + sizeof(float));
        block_.axes[2][i] = load<float>(row + 2 * sizeof(float));
      }
      move_block(rows, count);
      marks |= write_block(rows, rest.data(), count);
      rest = rest.subspan(count * row_bytes);
    }
    return (marks & Block::kOutside) != 0;
  }

  // This is Random::shuffle, but it asks for each partner's memory some swaps ahead.
  void shuffle(pipeline::Random& random) {
    if (random.is_scripted() && count_ > kMostShuffledByScript)
      return std::reverse(points_, points_ + count_);
    std::array<Point*, 64> partners{};
    for (size_t left = count_; left > 1;) {
      const size_t swaps = std::min(partners.size(), left - 1);
      for (size_t i = 0; i < swaps; ++i)
        __builtin_prefetch(partners[i] = points_ + random.below(left - i), 1);
      // std::swap would move an array's floats one by one.
      for (size_t i = 0; i < swaps; ++i) {
        --left;
        points_[left] = std::exchange(*partners[i], Point(points_[left]));
      }
    }
  }

  [[nodiscard]] size_t count() const { return count_; }

 private:
  using Point = std::array<float, kColumns>;

  void move_block(const Rows& rows, size_t count) {
    kernels().start(block_, rows.near);
    kernels().transform(block_, rows.to_key_frame);
    if (rows.is_scene && pasted_)
      pasted_->for_each_held(block_, count, [&](size_t i, size_t) { block_.dropped[i] = Block::kRemoved; });
    if (moved_) {
      moved_->for_each_held(block_, count, [&](size_t i, size_t number) {
        const auto& [box, turn, shift] = moves_[number];
        const auto [x, y] = turn(block_.axes[0][i] - box.x, block_.axes[1][i] - box.y);
        block_.axes[0][i] = x + box.x + shift[0];
        block_.axes[1][i] = y + box.y + shift[1];
        block_.axes[2][i] += shift[2];
      });
    }
    kernels().transform(block_, affine_);
    kernels().mark_outside(block_, {range_[0], range_[1], range_[2]}, {range_[3], range_[4], range_[5]});
  }

  // Returns all the marks that its points had. `first` is the first one's row in the file.
  int32_t write_block(const Rows& rows, const uint8_t* first, size_t count) {
    std::array<const uint8_t*, kColumns - 3> features{};
    std::array<size_t, kColumns - 3> strides{};
    for (size_t k = 0; k < features.size(); ++k) {
      const int column = rows.layout.features[k];
      const bool is_age = column == kAgeColumn;
      features[k] = is_age ? reinterpret_cast<const uint8_t*>(&rows.age) : first + column * sizeof(float);
      strides[k] = is_age ? 0 : rows.layout.width * sizeof(float);
    }
    Point* out = points_ + count_;
    int32_t marks = 0;
    for (size_t i = 0; i < count; ++i) {
      // A point that is dropped is written too, and then overwritten, since a branch could not be foreseen.
      (*out)[0] = block_.axes[0][i];
      (*out)[1] = block_.axes[1][i];
      (*out)[2] = block_.axes[2][i];
      for (size_t k = 0; k < features.size(); ++k) (*out)[3 + k] = load<float>(features[k] + i * strides[k]);
      out += size_t{block_.dropped[i] == 0};
      marks |= block_.dropped[i];
    }
    count_ = out - points_;
    return marks;
  }

  Block block_{};
  std::span<const ObjectMove> moves_;
  std::optional<BoxGrid> pasted_;
  std::optional<BoxGrid> moved_;
  Affine affine_;
  Range range_;
  Point* points_;
  size_t count_ = 0;
};

Rows rows_of(const Scan& scan, Bytes file) {
  Rows rows{.bytes = file, .layout = *scan.layout, .near = scan.drops_near ? 1.0F : 0.0F};
  if (!scan.sweep) return rows;
  rows.to_key_frame = scan.sweep->pose;
  for (float& each : rows.to_key_frame[3]) each = -each;
  rows.age = scan.sweep->age;
  return rows;
}

template <size_t kColumns>
size_t write_columns(const Recipe& recipe, Scene& scene, std::span<const Buffer> files, float* out) {
  CloudWriter<kColumns> writer(recipe, scene, out);
  const auto add = [&](const Rows& rows, const std::string& name) {
    if (writer.add(rows) && !recipe.range) fail(Fault::kBadInput, name, " has a point that is not finite");
  };
  for (const auto& [box, layout, points] : scene.pasted) {
    Affine to_box = kIdentity;
    to_box[3] = {box.x, box.y, box.z};
    add({.bytes = as_bytes(points), .layout = *layout, .to_key_frame = to_box, .is_scene = false},
        "an object");
  }
  for (const Scan& scan : scene.scans) add(rows_of(scan, files[scan.file].bytes()), scene.files[scan.file]);
  if (recipe.shuffles) writer.shuffle(scene.random);
  return writer.count();
}

}  // namespace

size_t cloud_room(const Recipe& recipe, const Scene& scene, std::span<const Buffer> files) {
  size_t count = 0;
  const auto add = [&](size_t bytes, const Layout& layout, const std::string& name) {
    const size_t row_bytes = layout.width * sizeof(float);
    if (bytes % row_bytes != 0)
      fail(Fault::kBadInput, name, " has ", bytes, " bytes, which is no whole number of points of ",
           row_bytes);
    count += bytes / row_bytes;
  };
  for (const PastedObject& object : scene.pasted) add(object.points.size(), *object.layout, "an object");
  for (const Scan& scan : scene.scans) add(files[scan.file].size(), *scan.layout, scene.files[scan.file]);
  return count * recipe.columns() * sizeof(float);
}

size_t write_cloud(const Recipe& recipe, Scene& scene, std::span<const Buffer> files, float* out) {
  constexpr std::array kWriters{write_columns<3>, write_columns<4>, write_columns<5>,
                                write_columns<6>, write_columns<7>, write_columns<kMaxColumns>};
  return kWriters.at(recipe.columns() - 3)(recipe, scene, files, out);
}

}  // namespace onecopy::points
