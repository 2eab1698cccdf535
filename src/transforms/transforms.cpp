#include "transforms/transforms.h"

#include <algorithm>
#include <cmath>

#include "image/decode.h"
#include "os/error.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;
using image::Size;

double half_up(double value) { return std::floor(value + 0.5); }
// As Python and NumPy round.
double half_even(double value) { return std::nearbyint(value); }

double uniform(Random& random, Interval interval) {
  return interval[0] + (interval[1] - interval[0]) * random.unit();
}
int up_to(Random& random, int high) { return int(random.below(high + 1)); }

Rect anywhere_in(Size image, Size part, Random& random) {
  const int top = up_to(random, image.height - part.height);
  return Rect::of(part, up_to(random, image.width - part.width), top);
}

void reframe_with_fill(ParamSampler& sampler, Rect rect) {
  if (rect.within(Rect::of(sampler.geometry.size())) != rect) sampler.distorts_fill = false;
  sampler.geometry.reframe(rect);
}

double iou(Rect rect, const Box& box) {
  const double width = std::min<double>(rect.x.end, box[2]) - std::max<double>(rect.x.begin, box[0]);
  const double height = std::min<double>(rect.y.end, box[3]) - std::max<double>(rect.y.begin, box[1]);
  const double both = std::max(width, 0.0) * std::max(height, 0.0);
  return both / (double(rect.size().pixels()) + (box[2] - box[0]) * (box[3] - box[1]) - both);
}

}  // namespace

Size SizeRange::sample(Random& random) const {
  const int height = low.height + up_to(random, high.height - low.height);
  return {low.width + up_to(random, high.width - low.width), height};
}

void Resize::apply(ParamSampler& sampler) const {
  const Size sampled = size.sample(sampler.random);
  if (!keeps_ratio) return sampler.geometry.resize(sampled.width, sampled.height);
  const auto [width, height] = sampler.geometry.size();
  const double scale = std::min(double(std::max(sampled.width, sampled.height)) / std::max(width, height),
                                double(std::min(sampled.width, sampled.height)) / std::min(width, height));
  sampler.geometry.resize(half_up(width * scale), half_up(height * scale));
}

void ResizeShortestEdge::apply(ParamSampler& sampler) const {
  const double shortest = sizes[sampler.random.below(sizes.size())];
  double width = sampler.geometry.size().width;
  double height = sampler.geometry.size().height;
  double& longer = height < width ? width : height;
  double& shorter = height < width ? height : width;
  longer = rounds_down ? std::floor(shortest * longer / shorter) : longer * (shortest / shorter);
  shorter = shortest;
  if (max_size && longer > *max_size) {
    shorter = rounds_down ? std::floor(*max_size * shorter / longer) : shorter * (*max_size / longer);
    longer = *max_size;
  }
  sampler.geometry.resize(half_up(width), half_up(height));
}

void RandomFlip::apply(ParamSampler& sampler) const {
  if (sampler.random.unit() < probability) sampler.geometry.add({Step::kFlip, {}});
}

void RandomCrop::apply(ParamSampler& sampler) const {
  const Size image = sampler.geometry.size();
  const Size part = Rect::of(size.sample(sampler.random)).within(Rect::of(image)).size();
  sampler.geometry.reframe(anywhere_in(image, part, sampler.random));
}

void CenterCrop::apply(ParamSampler& sampler) const {
  const auto start = [](int spare) { return spare < 0 ? spare / 2 : int(half_even(spare / 2.0)); };
  const Size image = sampler.geometry.size();
  reframe_with_fill(sampler,
                    Rect::of(size, start(image.width - size.width), start(image.height - size.height)));
}

void LargeScaleJitter::apply(ParamSampler& sampler) const {
  const double sampled = uniform(sampler.random, scale);
  const auto [width, height] = sampler.geometry.size();
  const double factor = std::min(size.height * sampled / height, size.width * sampled / width);
  sampler.geometry.resize(half_even(width * factor), half_even(height * factor));
  const Size image = sampler.geometry.size();
  const double share = sampler.random.unit();  // one for both axes
  const auto start = [&](int spare) { return int(half_even(std::max(spare, 0) * share)); };
  reframe_with_fill(sampler,
                    Rect::of(size, start(image.width - size.width), start(image.height - size.height)));
}

void RandomResizedCrop::apply(ParamSampler& sampler) const {
  const Size image = sampler.geometry.size();
  const auto part = [&] {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = double(image.pixels()) * uniform(sampler.random, scale);
      const double aspect = std::exp(uniform(sampler.random, {std::log(ratio[0]), std::log(ratio[1])}));
      const double width = half_even(std::sqrt(area * aspect));
      const double height = half_even(std::sqrt(area / aspect));
      if (width > 0 && width <= image.width && height > 0 && height <= image.height) {
        return anywhere_in(image, {int(width), int(height)}, sampler.random);
      }
    }
    const auto side = [](double allowed, int whole) {
      return int(std::clamp<double>(half_even(allowed), 1, whole));
    };
    const Size middle{side(image.height * ratio[1], image.width), side(image.width / ratio[0], image.height)};
    return Rect::of(middle, (image.width - middle.width) / 2, (image.height - middle.height) / 2);
  };
  sampler.geometry.reframe(part());
  sampler.geometry.resize(size.width, size.height);
}

void RandomIouCrop::apply(ParamSampler& sampler) const {
  Random& random = sampler.random;
  std::vector<Box> boxes;
  for (const Box& box : sampler.boxes) {
    if (const auto mapped = sampler.geometry.map(box)) boxes.push_back(*mapped);
  }
  const Size image = sampler.geometry.size();
  // Beside the listed overlaps there are two more choices: no crop, and any crop.
  while (const size_t choice = random.below(min_ious.size() + 2)) {
    const double min_iou = choice <= min_ious.size() ? min_ious[choice - 1] : 0;
    for (int attempt = 0; attempt < 50; ++attempt) {
      const double width = image.width * uniform(random, {min_side, 1});
      const double height = image.height * uniform(random, {min_side, 1});
      if (height / width < 0.5 || height / width > 2) continue;
      const double left = (image.width - width) * random.unit();
      const double top = (image.height - height) * random.unit();
      const Rect rect{{int(left), int(left + width)}, {int(top), int(top + height)}};
      const auto overlaps = [&](const Box& box) { return iou(rect, box) >= min_iou; };
      const auto is_kept = [&](const Box& box) { return holds_centre(rect, box); };
      if (!rect.is_empty() && std::ranges::all_of(boxes, overlaps) &&
          (boxes.empty() || std::ranges::any_of(boxes, is_kept))) {
        return sampler.geometry.add({Step::kCentreCrop, rect});
      }
    }
  }
}

void RandomExpand::apply(ParamSampler& sampler) const {
  if (sampler.random.unit() >= probability) return;
  const double sampled = uniform(sampler.random, ratio);
  const auto [width, height] = sampler.geometry.size();
  const auto left = int((width * sampled - width) * sampler.random.unit());
  const auto top = int((height * sampled - height) * sampler.random.unit());
  reframe_with_fill(sampler, Rect::of({int(width * sampled), int(height * sampled)}, -left, -top));
}

void PhotometricDistortion::apply(ParamSampler& sampler) const {
  Random& random = sampler.random;
  const auto half_the_time = [&](Interval interval, float otherwise) {
    return random.below(2) == 0 ? otherwise : float(uniform(random, interval));
  };
  image::Distortion& sampled = sampler.distortion.emplace();
  sampled.brightness = half_the_time({-brightness, brightness}, 0);
  float& either_contrast = random.below(2) == 0 ? sampled.contrast_before : sampled.contrast_after;
  either_contrast = half_the_time(contrast, 1);
  sampled.saturation = half_the_time(saturation, 1);
  sampled.hue = half_the_time({-hue, hue}, 0);
  if (swaps_channels && random.below(2) == 0) random.shuffle(sampled.order);
  sampler.distorts_fill = true;
}

SampledParams sample_params(const std::vector<Transform>& transforms, Size source, std::vector<Box> boxes,
                            Random random) {
  ParamSampler sampler{{Geometry(source), std::nullopt}, random, std::move(boxes)};
  for (const Transform& transform : transforms)
    std::visit([&](const auto& step) { step.apply(sampler); }, transform);
  try {
    image::checked_size(sampler.geometry.size().width, sampler.geometry.size().height);
  } catch (const Error& error) {
    fail(error.fault(), "after resizing, ", error.what(), " (set max_size)");
  }
  return std::move(static_cast<SampledParams&>(sampler));
}

}  // namespace onecopy::pipeline
