#include <cmath>
#include <numbers>

#include "image/filter.h"
#include "recording/operations.h"

namespace onecopy::recording {
namespace {

// With more, the rounded weights might not leave a flat colour as it is.
constexpr double kMostSupport = 4000;

double sinc(double x) { return x == 0 ? 1 : std::sin(x * std::numbers::pi) / (x * std::numbers::pi); }

double support_of(Filter filter) {
  if (filter == Filter::kBox) return 0.5;
  if (filter == Filter::kLanczos) return 3;
  return filter == Filter::kBicubic ? 2 : 1;
}

template <Filter kFilter>
double weight_of(double x) {
  const double distance = std::abs(x);
  switch (kFilter) {
    case Filter::kBox:
      return x > -0.5 && x <= 0.5 ? 1 : 0;
    case Filter::kBicubic:
      return distance < 2 ? image::cubic(distance, -0.5) : 0;
    case Filter::kLanczos:
      return x >= -3 && x < 3 ? sinc(x) * sinc(x / 3) : 0;
    case Filter::kHamming:
      if (distance == 0) return 1;
      return distance < 1 ? sinc(distance) * (0.54F + 0.46F * std::cos(distance * std::numbers::pi)) : 0;
    default:
      return distance < 1 ? 1 - distance : 0;
  }
}

// This is a resize along one axis.
struct Axis {
  Axis(Filter filter, int inputs, int outputs, float start, float end)
      : filter(filter),
        inputs(inputs),
        outputs(outputs),
        is_idle(outputs == inputs && start == 0 && end == float(outputs)),
        start(start),
        scale(double(end - start) / outputs),
        support(support_of(filter) * std::max(scale, 1.0)) {}

  [[nodiscard]] double centre(int output) const { return start + (output + 0.5) * scale; }
  [[nodiscard]] Range window(int output) const {
    if (is_idle) return {output, output + 1};
    const auto edge = [this](double place) { return std::clamp(int(place), 0, inputs); };
    return {edge(centre(output) - support + 0.5), edge(centre(output) + support + 0.5)};
  }
  [[nodiscard]] Range needed_for(Range wanted) const {
    return {window(wanted.begin).begin, window(wanted.end - 1).end};
  }
  // Returns outputs that include all whose windows touch these inputs.
  [[nodiscard]] Range touched_by(Range range) const {
    const auto output = [&](double input) {
      return int(std::clamp<double>((input - start) / scale, 0, outputs));
    };
    return {output(range.begin - support - 2), std::min(output(range.end + support + 2) + 1, outputs)};
  }
  [[nodiscard]] Taps taps_for(Range wanted) const;
  template <Filter kFilter>
  [[nodiscard]] Taps taps_with(Range wanted) const;
  bool operator==(const Axis&) const = default;

  Filter filter;
  int inputs;
  int outputs;
  bool is_idle;
  double start;
  double scale;
  double support;
};

template <Filter kFilter>
Taps Axis::taps_with(Range wanted) const {
  const size_t count = wanted.size();
  const int origin = window(wanted.begin).begin;
  Taps made{0, std::vector<int>(count), std::vector<int>(count), {}};
  for (size_t at = 0; at < count; ++at) {
    const Range own = window(wanted.begin + int(at));
    made.first[at] = own.begin - origin;
    made.counts[at] = own.size();
  }
  made.taps = std::ranges::max(made.counts);
  made.weights.resize(count * made.taps);
  std::vector<double> weights(made.taps);
  const double narrowing = 1 / std::max(scale, 1.0);
  for (size_t at = 0; at < count; ++at) {
    const double middle = centre(wanted.begin + int(at));
    const int first = origin + made.first[at];
    const int taps = made.counts[at];
    double total = 0;
    for (int k = 0; k < taps; ++k)
      total += weights[k] = weight_of<kFilter>((first + k - middle + 0.5) * narrowing);
    // Scaling by a power of two is exact, so it may come before the division.
    const double unit = (total != 0 ? total : 1) / (1 << Taps::kBits);
    int32_t* fixed = &made.weights[at * made.taps];
    for (int k = 0; k < taps; ++k) {
      const double weight = weights[k] / unit;
      fixed[k] = int32_t(weight + std::copysign(0.5, weight));
    }
  }
  return made;
}

Taps Axis::taps_for(Range wanted) const {
  if (is_idle) return {};
  switch (filter) {
    case Filter::kBox:
      return taps_with<Filter::kBox>(wanted);
    case Filter::kBicubic:
      return taps_with<Filter::kBicubic>(wanted);
    case Filter::kLanczos:
      return taps_with<Filter::kLanczos>(wanted);
    case Filter::kHamming:
      return taps_with<Filter::kHamming>(wanted);
    default:
      return taps_with<Filter::kBilinear>(wanted);
  }
}

class Resampled : public Node {
 public:
  Resampled(const NodePtr& image, const Axis& x, const Axis& y)
      : Node({x.outputs, y.outputs}, image->channels(), {image}), x_(x), y_(y) {}

 private:
  Planes make(Rect region) override {
    const Planes in = input(0, {x_.needed_for(region.x), y_.needed_for(region.y)});
    const Taps across = x_.taps_for(region.x);
    const bool is_square = x_ == y_ && region.x == region.y;
    const Taps own_down = is_square ? Taps() : y_.taps_for(region.y);
    const Taps& down = is_square ? across : own_down;
    Planes out = Planes::allocate(region.size(), in.count);
    kernels().resample(in, x_.is_idle ? nullptr : &across, y_.is_idle ? nullptr : &down, out);
    return out;
  }

  Axis x_;
  Axis y_;
};

}  // namespace

NodePtr resized(const NodePtr& image, Size size, Filter filter, std::array<float, 4> box,
                bool is_down_first) {
  const auto [left, top, right, bottom] = box;
  const auto [width, height] = image->size();
  const auto lies_within = [](float start, float end, int length) {
    return start >= 0 && end - start >= 1 && end <= float(length);
  };
  if (!lies_within(left, right, width) || !lies_within(top, bottom, height)) return nullptr;
  if (std::trunc(left) == left && std::trunc(top) == top && right - left == float(size.width) &&
      bottom - top == float(size.height))
    return cropped(image, Rect::of(size, int(left), int(top)));
  const Axis x(filter, width, size.width, left, right);
  const Axis y(filter, height, size.height, top, bottom);
  if (filter == Filter::kNearest)
    return warped(image, size, std::array{x.scale, 0.0, x.start, 0.0, y.scale, y.start}, filter, {});
  if (std::max(x.support, y.support) > kMostSupport) return nullptr;
  const auto idle = [filter](int length) { return Axis(filter, length, length, 0, float(length)); };
  NodePtr whole = is_down_first && !x.is_idle && !y.is_idle
                      ? std::make_shared<Resampled>(std::make_shared<Resampled>(image, idle(width), y), x,
                                                    idle(size.height))
                      : std::make_shared<Resampled>(image, x, y);
  const auto& backdrop = image->backdrop();
  if (!backdrop) return whole;
  // The canvas around a zoomed-out image is never made: only the outputs near the image are resampled.
  NodePtr canvas = filled(size, image->channels(), backdrop->color);
  const Rect near{x.touched_by(backdrop->inside.x), y.touched_by(backdrop->inside.y)};
  if (backdrop->inside.is_empty() || near.is_empty()) return canvas;
  return near == whole->whole() ? whole : pasted(canvas, cropped(whole, near), near.x.begin, near.y.begin);
}

}  // namespace onecopy::recording
