#pragma once

#include <random>

#include "encoded_image.h"
#include "plan/sample_plan.h"

namespace onecopy::testing {

// This makes trees of every kind of layer, also in orders that no transform would.
class PlanGenerator {
 public:
  explicit PlanGenerator(uint32_t seed) : random_(seed) {}

  pipeline::SamplePlan plan() {
    pipeline::SamplePlan plan{resampled(size(), below(4)), std::nullopt, {}};
    if (below(3) == 0) plan.finish.distortion = distortion();
    plan.finish.distorts_fill = coin();
    for (int left = below(3); left > 0; --left)
      plan.finish.erasures.push_back(
          {part_of(plan.size()), coin() ? std::optional<uint64_t>(random_()) : std::nullopt});
    return plan;
  }

  image::Format format() {
    constexpr std::array kDepths{image::Depth::kUint8, image::Depth::kFloat16, image::Depth::kFloat32};
    image::Format format{kDepths.at(below(3)), coin(), coin()};
    if (format.depth == image::Depth::kUint8) return format;
    for (float& mean : format.mean) mean = between(0, 255);
    for (float& factor : format.factor) factor = between(0.001, 0.05);
    return format;
  }

 private:
  using LayerPtr = pipeline::LayerPtr;

  int below(int bound) { return int(random_() % bound); }
  bool coin() { return below(2) == 0; }
  float between(double low, double high) { return float(low + (high - low) * below(10000) / 10000); }
  image::Size size() { return {1 + below(below(4) == 0 ? 3 : 50), 1 + below(below(4) == 0 ? 3 : 50)}; }
  image::Rgb color() { return {uint8_t(random_()), uint8_t(random_()), uint8_t(random_())}; }
  image::Range part_of(int length) {
    const int begin = below(length);
    return {begin, begin + 1 + below(length - begin)};
  }
  image::Rect part_of(image::Size size) { return {part_of(size.width), part_of(size.height)}; }
  std::array<int, 3> order() {
    std::array from{0, 1, 2};
    std::shuffle(from.begin(), from.end(), random_);
    return from;
  }
  image::Distortion distortion() {
    return {between(-32, 32), between(0.5, 1.5), between(0.5, 1.5),
            between(-18, 18), between(0.5, 1.5), order()};
  }

  pipeline::Axis axis(int input, int output) {
    pipeline::Axis axis(input);
    if (below(3) == 0) axis.reframe(part_of(input));
    if (coin()) axis.flip();
    if (below(4) != 0) axis.resize(std::max(1, output + below(9) - 4));
    const int start = below(7) - 3;
    axis.reframe({start, start + output});
    return axis;
  }

  pipeline::Resampled resampled(image::Size to, int depth) {
    // A long side shrinks with more taps than fixed point takes.
    const image::Size from = below(8) == 0 ? image::Size{40 * std::min(to.width, 6) + 300, 5} : size();
    return {layer(from, depth),           axis(from.width, to.width),
            axis(from.height, to.height), image::Interpolation(below(2)),
            image::Resample(below(4)),    color()};
  }

  pipeline::Warped warped(int depth) {
    const image::Size from = size();
    image::Matrix inverse = image::Matrix::shift(between(-9, 20), between(-9, 20));
    if (below(5) != 0)
      inverse = inverse * image::Matrix::linear(between(0.3, 2), between(-1, 1), between(-1, 1), 1);
    if (below(3) == 0) inverse.m[6] = between(-0.03, 0.03);
    return {layer(from, depth),
            {inverse, image::Interpolation(below(2)), image::Resample(below(3)), color(), from}};
  }

  image::ColorChange change() {
    switch (below(11)) {
      case 0:
        return image::HsvShift{below(180), uint16_t(below(32768)), uint16_t(below(32768)),
                               int16_t(below(60) - 30), int16_t(below(60) - 30)};
      case 1:
        return image::HueShift{uint8_t(random_())};
      case 2: {
        image::Lookup lookup{};
        for (uint8_t& level : lookup.table) level = uint8_t(random_());
        return lookup;
      }
      case 3:
        return image::ChannelOrder{order()};
      case 4:
        return image::AutoContrast{};
      case 5:
        return image::Equalize{};
      case 6:
        return distortion();
      default:
        return image::Enhance{image::Enhance::Kind(below(4)), {between(0, 2), float(below(2)) / 2}};
    }
  }

  pipeline::Pasted pasted(image::Size to, int depth) {
    pipeline::Pasted all{coin() ? layer(to, depth) : nullptr, color(), {}};
    for (int left = below(4); left > 0; --left) {
      const image::Size own = size();
      const auto place = image::Rect::of(own, below(to.width) - 3, below(to.height) - 3);
      const image::Polygon triangle{{0, 0}, {double(own.width), 2}, {3, double(own.height)}};
      all.pieces.push_back({layer(own, depth), place, place.within(image::Rect::of(to)),
                            coin() ? make_layer(own, 1, pipeline::FromShapes{{triangle}, {}}) : nullptr});
    }
    return all;
  }

  LayerPtr leaf(image::Size size) {
    const auto pixels = std::make_shared<image::Image>(noise(size, random_));
    // Few values give a histogram its gaps, and one value leaves nothing to stretch.
    const std::array<uint8_t, 3> kept{0xff, 0x5c, 0};
    const uint8_t bits = kept.at(below(10) / 4);
    std::for_each(pixels->row(0), pixels->row(size.height), [&](uint8_t& value) { value &= bits; });
    return pipeline::layer_of(pixels);
  }

  LayerPtr layer(image::Size size, int depth) {
    using namespace pipeline;
    if (depth-- == 0) return leaf(size);
    switch (below(8)) {
      case 0:
        return make_layer(size, 3, resampled(size, depth));
      case 1:
      case 2:
        return make_layer(size, 3, warped(depth));
      case 3:
        return make_layer(size, 3, Transposed{layer({size.height, size.width}, depth)});
      case 4:
        return make_layer(size, 3, Blended{layer(size, depth), layer(size, depth), below(257), coin()});
      case 5:
        return make_layer(size, 3, pasted(size, depth));
      default:
        return make_layer(size, 3, Recolored{layer(size, depth), change()});
    }
  }

  std::mt19937 random_;
};

}  // namespace onecopy::testing
