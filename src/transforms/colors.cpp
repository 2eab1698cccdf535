#include "transforms/colors.h"

#include "image/paint.h"
#include "transforms/crops.h"

namespace onecopy::pipeline {
namespace {

using image::HsvShift;

int in_one_turn(double hue) { return (int(hue) % 180 + 180) % 180; }

// The gain is an odd number of units, so that no product with a pixel value is whole, and any precision
// truncates it alike.
uint16_t gain_about_one(Random& random, double spread) {
  const double gain = 1 + random.uniform({-spread, spread});
  return spread == 0 ? HsvShift::kUnitGain : uint16_t(gain * HsvShift::kUnitGain) | 1;
}

std::optional<image::Rect> part_to_erase(ParamSampler& sampler, const RandomErasing& erasing) {
  const image::Size size = sampler.size();
  for (int attempt = 0; attempt < 10; ++attempt) {
    const auto [height, width] = draw_sides(size, erasing.scale, erasing.ratio, sampler.random);
    if (width < size.width && height < size.height)
      return anywhere_in(size, {int(width), int(height)}, sampler.random);
  }
  return std::nullopt;
}

}  // namespace

void PhotometricDistortion::apply(ParamSampler& sampler) const {
  Random& random = sampler.random;
  const auto half_the_time = [&](Interval interval, float otherwise) {
    return random.coin() ? otherwise : float(random.uniform(interval));
  };
  image::Distortion sampled;
  sampled.brightness = half_the_time({-brightness, brightness}, 0);
  float& either_contrast = random.coin() ? sampled.contrast_before : sampled.contrast_after;
  either_contrast = half_the_time(contrast, 1);
  sampled.saturation = half_the_time(saturation, 1);
  sampled.hue = half_the_time({-hue, hue}, 0);
  if (swaps_channels && random.coin()) random.shuffle(sampled.order);
  for (Picture& picture : sampler.pictures) picture.distort(sampled);
}

void RandomHsv::apply(ParamSampler& sampler) const {
  const double turn = std::floor(180 * sampler.random.uniform({-hue, hue}));
  const HsvShift shift{in_one_turn(turn), gain_about_one(sampler.random, saturation),
                       gain_about_one(sampler.random, value)};
  constexpr double kUnit = HsvShift::kUnitGain;
  sampler.note("hsv", {turn, shift.saturation_gain / kUnit, shift.value_gain / kUnit});
  sampler.recolor(shift);
}

void AddToHsv::apply(ParamSampler& sampler) const {
  std::array<double, 3> added{};
  for (size_t i = 0; i < added.size(); ++i) {
    if (sampler.random.coin()) added[i] = std::trunc(most[i] * sampler.random.uniform({-1, 1}));
  }
  sampler.note("added hsv", {added[0], added[1], added[2]});
  sampler.recolor(HsvShift{.hue = in_one_turn(added[0]),
                           .saturation_offset = int16_t(added[1]),
                           .value_offset = int16_t(added[2])});
}

void RandomLevels::apply(ParamSampler& sampler) const {
  const auto factor = float(sampler.random.uniform(gain));
  const auto added = float(sampler.random.uniform(offset));
  sampler.note("levels", {factor, added});
  image::Lookup lookup{};
  for (int level = 0; level < 256; ++level)
    lookup.table[level] = uint8_t(std::clamp(float(level) * factor + added, 0.0F, 255.0F));
  sampler.recolor(lookup);
}

void ColorJitter::apply(ParamSampler& sampler) const {
  constexpr std::array kNames = {"brightness", "saturation", "contrast", "sharpness"};
  std::array<size_t, 5> order{0, 1, 2, 3, 4};
  sampler.random.shuffle(order);
  for (const size_t kind : order) {
    if (kind < factors.size() && factors[kind] != Interval{1, 1}) {
      const auto factor = float(sampler.random.uniform(factors[kind]));
      sampler.note(kNames[kind], {factor});
      sampler.recolor(image::Enhance{image::Enhance::Kind(kind), image::enhancement_by(factor, rounds)});
    } else if (kind == factors.size() && hue != Interval{0, 0}) {
      const double shift = sampler.random.uniform(hue);
      sampler.note("hue", {shift});
      sampler.recolor(image::HueShift{uint8_t(int(shift * 255))});
    }
  }
}

void PermuteChannels::apply(ParamSampler& sampler) const {
  std::array from = order.value_or(std::array{0, 1, 2});
  if (!order) sampler.random.shuffle(from);
  sampler.note("channels", {double(from[0]), double(from[1]), double(from[2])});
  sampler.recolor(image::ChannelOrder{from});
}

void RandomErasing::apply(ParamSampler& sampler) const {
  const auto part = part_to_erase(sampler, *this);
  if (!part || part->is_empty()) return;
  sampler.note("erase", *part);
  const uint64_t seed = sampler.random.next();
  if (is_normalised) {
    // No two generators give the same noise, so under a script it is zero, here and in the framework.
    const bool is_noise = !fill && !sampler.random.is_scripted();
    for (Picture& picture : sampler.pictures)
      picture.erasures.push_back({*part, is_noise ? std::optional(seed) : std::nullopt});
    return;
  }
  const auto patch = std::make_shared<image::Image>();
  patch->resize(part->size());
  if (fill) {
    image::paint(patch->surface(), *fill);
  } else {
    std::generate_n(patch->row(0), patch->bytes(),
                    [noise = Random{seed}]() mutable { return uint8_t(noise.next()); });
  }
  for (Picture& picture : sampler.pictures) {
    picture.flatten();
    picture.image =
        make_layer(picture.size(), 3, Pasted{picture.image, {}, {{layer_of(patch), *part, *part}}});
  }
}

}  // namespace onecopy::pipeline
