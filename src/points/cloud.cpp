#include "points/cloud.h"

#include <cmath>

#include "os/error.h"
#include "points/box_grid.h"

namespace onecopy::points {
namespace {

// This holds x, y, z and a zero. A point's numbers lie side by side in the file and in the sample, so wider
// vectors would spend what they gain on taking points apart.
using Place = float __attribute__((vector_size(16)));

// python/onecopy/_fast/trial/tape.py has this too. A longer shuffle would take a trial too many draws.
constexpr size_t kMostShuffledByScript = 512;

struct Affine {
  template <typename Number>
  static Affine of(const std::array<std::array<Number, 3>, 4>& rows) {
    const auto row = [&](size_t i) {
      return Place{float(rows[i][0]), float(rows[i][1]), float(rows[i][2]), 0};
    };
    return {row(0), row(1), row(2), row(3)};
  }
  Place operator()(Place place) const { return place[0] * x + place[1] * y + place[2] * z + shift; }

  Place x{1, 0, 0, 0};
  Place y{0, 1, 0, 0};
  Place z{0, 0, 1, 0};
  Place shift{};
};

// These rows of a file go into a sample.
struct Rows {
  Bytes bytes;
  const Layout& layout;
  Affine to_key_frame = {};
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
        affine_(Affine::of(scene.affine)),
        range_(recipe.range.value_or(
            Range{-HUGE_VALF, -HUGE_VALF, -HUGE_VALF, HUGE_VALF, HUGE_VALF, HUGE_VALF})),
        points_(reinterpret_cast<Point*>(out)) {}

  // Returns how many points lay outside the range. One that is not finite always does.
  size_t add(const Rows& rows) {
    const size_t row_bytes = rows.layout.width * sizeof(float);
    std::array<const uint8_t*, kColumns - 3> features{};
    std::array<size_t, kColumns - 3> strides{};
    for (size_t i = 0; i < features.size(); ++i) {
      const int column = rows.layout.features[i];
      const bool is_age = column == kAgeColumn;
      features[i] =
          is_age ? reinterpret_cast<const uint8_t*>(&rows.age) : &rows.bytes[column * sizeof(float)];
      strides[i] = is_age ? 0 : row_bytes;
    }
    // These copies stay in registers, since no store to the output can change them.
    const Affine to_key_frame = rows.to_key_frame;
    const Affine affine = affine_;
    const Place low{range_[0], range_[1], range_[2], -1};
    const Place high{range_[3], range_[4], range_[5], 1};
    const float near = rows.near;
    const BoxGrid* pasted = rows.is_scene && pasted_ ? &*pasted_ : nullptr;
    const BoxGrid* moved = moved_ ? &*moved_ : nullptr;
    Point* out = points_ + count_;
    size_t outside = 0;
    const size_t count = rows.bytes.size() / row_bytes;
    for (size_t at = 0; at < count; ++at) {
      const auto [x, y, z] = load<std::array<float, 3>>(rows.bytes.data() + at * row_bytes);
      Place place = to_key_frame(Place{x, y, z, 0});
      bool is_kept = !(std::max(std::abs(x), std::abs(y)) < near);
      if (pasted != nullptr && pasted->first_holding(place[0], place[1], place[2])) is_kept = false;
      if (moved != nullptr) place = with_its_box(place, *moved);
      place = affine(place);
      const auto halves = std::bit_cast<std::array<uint64_t, 2>>((place > low) & (place < high));
      const bool is_within = (halves[0] & halves[1]) == UINT64_MAX;
      // A point that is dropped is written too, and then overwritten, since a branch here could not be
      // foreseen.
      std::memcpy(out, &place, 3 * sizeof(float));
      for (size_t i = 0; i < features.size(); ++i) (*out)[3 + i] = load<float>(features[i] + at * strides[i]);
      out += size_t{is_kept} & size_t{is_within};
      outside += size_t{!is_within};
    }
    count_ = out - points_;
    return outside;
  }

  // This is Random::shuffle, but it asks for each partner's memory some swaps ahead.
  void shuffle(pipeline::Random& random) {
    if (random.is_scripted() && count_ > kMostShuffledByScript)
      return std::reverse(points_, points_ + count_);
    std::array<Point*, 32> partners{};
    for (size_t left = count_; left > 1;) {
      const size_t swaps = std::min(partners.size(), left - 1);
      for (size_t i = 0; i < swaps; ++i)
        __builtin_prefetch(partners[i] = points_ + random.below(left - i), 1);
      for (size_t i = 0; i < swaps; ++i) std::swap(points_[--left], *partners[i]);
    }
  }

  [[nodiscard]] size_t count() const { return count_; }

 private:
  using Point = std::array<float, kColumns>;

  [[nodiscard]] Place with_its_box(Place place, const BoxGrid& grid) const {
    const auto number = grid.first_holding(place[0], place[1], place[2]);
    if (!number) return place;
    const auto& [box, turn, shift] = moves_[*number];
    const auto [x, y] = turn(place[0] - box.x, place[1] - box.y);
    return Place{x + box.x + shift[0], y + box.y + shift[1], place[2] + shift[2], 0};
  }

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
  rows.to_key_frame = Affine::of(scan.sweep->pose);
  rows.to_key_frame.shift = -rows.to_key_frame.shift;
  rows.age = scan.sweep->age;
  return rows;
}

template <size_t kColumns>
size_t write_columns(const Recipe& recipe, Scene& scene, std::span<const Buffer> files, float* out) {
  CloudWriter<kColumns> writer(recipe, scene, out);
  const auto add = [&](const Rows& rows, const std::string& name) {
    if (!rows.bytes.empty() && writer.add(rows) != 0 && !recipe.range)
      fail(Fault::kBadInput, name, " has a point that is not finite");
  };
  for (const auto& [box, layout, points] : scene.pasted) {
    const Affine to_box{.shift = Place{box.x, box.y, box.z, 0}};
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
