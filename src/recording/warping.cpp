#include <cmath>

#include "recording/operations.h"

namespace onecopy::recording {
namespace {

constexpr double kFixedPointReach = 32000;
constexpr double kFarthest = 1e9;  // past this Pillow's integers overflow
constexpr double kLeastDepth = 1e-3;

// These are the inputs of a run of outputs along one axis. The other outputs lie outside the source.
struct Picks {
  Range outputs;
  std::vector<int> inputs;
};

// The places are a running sum, whose rounding decides between neighbours.
Picks picks_of(double step, double start, int outputs, int inputs) {
  Picks found;
  double place = start + step * 0.5;
  for (int output = 0; output < outputs; ++output) {
    if (place >= 0 && place < inputs) {
      found.outputs = {found.inputs.empty() ? output : found.outputs.begin, output + 1};
      found.inputs.push_back(int(place));
    }
    place += step;
  }
  return found;
}

class Picked : public Node {
 public:
  Picked(const NodePtr& image, std::vector<int> columns, std::vector<int> rows)
      : Node({int(columns.size()), int(rows.size())}, image->channels(), {image}),
        columns_(std::move(columns)),
        rows_(std::move(rows)) {}

 private:
  static std::pair<Range, std::vector<int>> part_of(const std::vector<int>& all, Range wanted) {
    std::vector<int> part(all.begin() + wanted.begin, all.begin() + wanted.end);
    const Range needed{std::min(part.front(), part.back()), std::max(part.front(), part.back()) + 1};
    for (int& each : part) each -= needed.begin;
    return {needed, std::move(part)};
  }

  Planes make(Rect region) override {
    const auto [across, columns] = part_of(columns_, region.x);
    const auto [down, rows] = part_of(rows_, region.y);
    const Planes in = input(0, {across, down});
    Planes out = Planes::allocate(region.size(), in.count);
    kernels().pick(in, columns, rows, out);
    return out;
  }

  std::vector<int> columns_;
  std::vector<int> rows_;
};

// This bounds where a rectangle of the output lies in the source.
struct Extent {
  Extent(const Warp& warp, Rect rect) {
    const auto& m = warp.map;
    for (const int x : {rect.x.begin, rect.x.end}) {
      for (const int y : {rect.y.begin, rect.y.end}) {
        const double depth = m[6] * x + m[7] * y + 1;
        const std::array place{(m[0] * x + m[1] * y + m[2]) / depth, (m[3] * x + m[4] * y + m[5]) / depth};
        for (size_t axis = 0; axis < 2; ++axis) {
          is_sound = is_sound && depth > kLeastDepth && std::abs(place[axis]) < kFarthest;
          low[axis] = std::min(low[axis], place[axis]);
          high[axis] = std::max(high[axis], place[axis]);
        }
      }
    }
  }

  [[nodiscard]] double reach() const { return std::max({-low[0], -low[1], high[0], high[1]}); }
  [[nodiscard]] Rect pixels() const { return {{int(low[0]), int(high[0])}, {int(low[1]), int(high[1])}}; }

  bool is_sound = true;
  std::array<double, 2> low{kFarthest, kFarthest};
  std::array<double, 2> high{-kFarthest, -kFarthest};
};

class Warped : public Node {
 public:
  Warped(const NodePtr& image, Size size, const Warp& warp)
      : Node(size, image->channels(), {image}), warp_(warp) {}

 private:
  [[nodiscard]] Rect needed_by(Rect region, Rect bounds) const {
    constexpr int kMargin = 4;  // for a cubic's taps, and for the drift of fixed point
    return Extent(warp_, region).pixels().grown(kMargin).within(bounds);
  }

  Planes make(Rect region) override {
    // The kernel copies what it is given of the source. For a square this large, that stays in the cache.
    constexpr int kSide = 6 * kRowAlignment;
    const Rect held = needed_by(region, Rect::of(warp_.source));
    if (held.is_empty()) return Planes::constant(region.size(), channels(), warp_.outside);
    const Planes in = input(0, held);
    Planes out = Planes::allocate(region.size(), in.count);
    for (int top = region.y.begin; top < region.y.end; top += kSide) {
      for (int left = region.x.begin; left < region.x.end; left += kSide) {
        const Rect square = Rect::of({kSide, kSide}, left, top).within(region);
        const Rect needed = needed_by(square, held);
        const Planes part = out.part(square.relative_to(region));
        if (needed.is_empty()) {
          part.fill(warp_.outside);
        } else {
          kernels().warp(in.part(needed.relative_to(held)), needed, warp_, square, part);
        }
      }
    }
    return out;
  }

  Warp warp_;
};

NodePtr scaled_by_nearest(const NodePtr& image, Size size, const Warp& warp) {
  Picks x = picks_of(warp.map[0], warp.map[2], size.width, warp.source.width);
  Picks y = picks_of(warp.map[4], warp.map[5], size.height, warp.source.height);
  NodePtr canvas = filled(size, image->channels(), warp.outside);
  if (x.inputs.empty() || y.inputs.empty()) return canvas;
  NodePtr picked = std::make_shared<Picked>(image, std::move(x.inputs), std::move(y.inputs));
  return picked->size() == size ? picked : pasted(canvas, picked, x.outputs.begin, y.outputs.begin);
}

}  // namespace

NodePtr warped(const NodePtr& image, Size size, std::span<const double> map, Filter filter, Rgb outside) {
  Warp warp{{}, map.size() == 8, Warp::kNearest, image->size(), outside};
  std::ranges::copy(map, warp.map.begin());
  const Extent extent(warp, Rect::of(size));
  if (!extent.is_sound) return nullptr;
  if (filter == Filter::kBilinear || filter == Filter::kBicubic) {
    warp.sampling = filter == Filter::kBilinear ? Warp::kBilinear : Warp::kBicubic;
  } else if (filter != Filter::kNearest) {
    return nullptr;
  } else if (!warp.is_projective) {
    if (map[1] == 0 && map[3] == 0) return scaled_by_nearest(image, size, warp);
    const auto is_far = [](double each) { return std::abs(each) > kFixedPointReach; };
    if (extent.reach() > kFixedPointReach || std::ranges::any_of(map, is_far)) return nullptr;
    warp.sampling = Warp::kFixedNearest;
  }
  return std::make_shared<Warped>(image, size, warp);
}

}  // namespace onecopy::recording
