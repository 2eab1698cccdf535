#include "transforms/policies.h"

#include "transforms/rounding.h"
#include "transforms/warps.h"

namespace onecopy::pipeline {
namespace {

using image::Matrix;

// The first 13 are in every list.
enum Operation : uint8_t {
  kShearX,
  kShearY,
  kTranslateX,
  kTranslateY,
  kRotate,
  kBrightness,
  kColor,
  kContrast,
  kSharpness,
  kPosterize,
  kSolarize,
  kAutoContrast,
  kEqualize,
  kInvert,
  kSolarizeAdd,
  kIdentity
};
constexpr std::array kOperationNames = {"ShearX",    "ShearY",     "TranslateX",  "TranslateY",
                                        "Rotate",    "Brightness", "Color",       "Contrast",
                                        "Sharpness", "Posterize",  "Solarize",    "AutoContrast",
                                        "Equalize",  "Invert",     "SolarizeAdd", "Identity"};

// Returns the argument of an operation, at a strength from 0 to 1.
double amount_of(Operation operation, const AugmentPolicy& policy, double strength, ParamSampler& sampler) {
  const bool is_timm = policy.kind == AugmentPolicy::kTimm;
  const bool is_wide = policy.kind == AugmentPolicy::kTrivialAugment;
  const double sign = sampler.random.coin() ? 1 : -1;
  if (const auto listed = policy.magnitudes.find(kOperationNames[operation]);
      listed != policy.magnitudes.end()) {
    const double magnitude = listed->second.at(size_t(half_even(strength * 30)));
    if (operation == kSolarize) return magnitude;
    return operation <= kRotate ? sign * magnitude : 1 + sign * magnitude;
  }
  const double either_way = sign * strength;
  switch (operation) {
    case kShearX:
    case kShearY:
      return either_way * (is_wide ? 0.99 : 0.3);
    case kTranslateX:
    case kTranslateY: {
      const int side = operation == kTranslateX ? sampler.size().width : sampler.size().height;
      if (is_timm) return either_way * 0.45 * side;
      return std::trunc(either_way * (is_wide ? 32 : 150.0 / 331 * side));
    }
    case kRotate:
      return either_way * (is_wide ? 135 : 30);
    case kPosterize:
      return is_timm ? 4 - std::trunc(4 * strength) : 8 - half_even(strength * (is_wide ? 6 : 4));
    case kSolarize:
      return is_timm ? 256 - std::trunc(256 * strength) : 255 * (1 - strength);
    case kSolarizeAdd:
      return std::trunc(110 * strength);
    default:
      return 1 + either_way * (is_wide ? 0.99 : 0.9);
  }
}

// Returns the map from the output to the source, as Pillow takes it.
Matrix inverse_of(Operation operation, double amount, image::Size size) {
  if (operation == kShearX) return Matrix::linear(1, amount, 0, 1);
  if (operation == kShearY) return Matrix::linear(1, 0, amount, 1);
  if (operation == kTranslateX) return Matrix::shift(amount, 0);
  if (operation == kTranslateY) return Matrix::shift(0, amount);
  Matrix turn = rotation(-amount);
  // Rounding makes a quarter turn exact.
  for (double& each : turn.m) each = half_even(each * 1e15) / 1e15;
  const double x = size.width / 2.0;
  const double y = size.height / 2.0;
  return Matrix::shift(x, y) * (turn * Matrix::shift(-x, -y));
}

image::ColorChange change_of(Operation operation, double amount, bool rounds) {
  if (operation == kAutoContrast) return image::AutoContrast{};
  if (operation == kEqualize) return image::Equalize{};
  if (operation <= kSharpness)
    return image::Enhance{image::Enhance::Kind(operation - kBrightness),
                          image::enhancement_by(float(amount), rounds)};
  image::Lookup lookup{};
  for (int level = 0; level < 256; ++level) {
    int changed = 255 - level;
    if (operation == kPosterize) changed = level & (0xff00 >> int(amount));
    if (operation == kSolarize && level < amount) changed = level;
    if (operation == kSolarizeAdd) changed = level < 128 ? level + int(amount) : level;
    lookup.table[level] = uint8_t(changed);
  }
  return lookup;
}

void warp_as_pillow(Picture& picture, const image::Warp& warp) {
  picture.warp(warp.inverse.inverse(), warp, warp.source);
  picture.keep_if(
      [&](Instance& each) { return each.clip(image::Rect::of(warp.source), picture.conventions().wanted); },
      picture.losses.cropped_out);
}

}  // namespace

void AugmentPolicy::apply(ParamSampler& sampler) const {
  Random& random = sampler.random;
  for (int i = 0; i < count; ++i) {
    auto operation = Operation(random.below(kind == kTimm ? kIdentity : kInvert + 1));
    if (kind == kTimm ? random.coin() : operation == kInvert) operation = kIdentity;
    double strength = magnitude / 30;
    if (kind == kTrivialAugment) strength = random.up_to(30) / 30.0;
    if (kind == kTimm) strength = std::clamp(magnitude + deviation * random.normal(), 0.0, 10.0) / 10;
    const double amount = amount_of(operation, *this, strength, sampler);
    const image::Resample resample = resamples[random.below(resamples.size())];
    sampler.note(kOperationNames[operation], {amount, strength, double(resample)});
    if (operation == kIdentity) continue;
    if (operation > kRotate) {
      sampler.recolor(change_of(operation, amount, rounds));
      continue;
    }
    const image::Warp warp{inverse_of(operation, amount, sampler.size()), image::Interpolation::kPillow,
                           resample, fill, sampler.size()};
    for (Picture& picture : sampler.pictures) warp_as_pillow(picture, warp);
  }
}

}  // namespace onecopy::pipeline
