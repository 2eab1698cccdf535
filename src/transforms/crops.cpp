#include "transforms/crops.h"

#include <algorithm>
#include <numeric>

#include "os/error.h"
#include "transforms/polygons.h"
#include "transforms/portable_math.h"
#include "transforms/rounding.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;
using image::Size;

double iou(Rect rect, const Box& box) {
  const double both = shared_area(box_of(rect), box);
  return both / (double(rect.size().pixels()) + area_of(box) - both);
}

Size fitted(Size part, Size image) { return Rect::of(part).within(Rect::of(image)).size(); }

bool is_balanced(const image::Image& labels, double max_share) {
  std::array<size_t, 256> counts{};
  // Labels come in long runs, and counting each pixel would wait on one counter.
  const uint8_t* end = labels.row(0) + labels.bytes();
  for (const uint8_t* run = labels.row(0); run != end;) {
    const uint8_t* next = std::find_if(run, end, [label = *run](uint8_t each) { return each != label; });
    counts[*run] += next - run;
    run = next;
  }
  counts[kIgnoredLabel] = 0;
  const size_t total = std::accumulate(counts.begin(), counts.end(), size_t{0});
  return double(std::ranges::max(counts)) < max_share * double(total);
}

}  // namespace

Rect anywhere_in(Size image, Size part, Random& random) {
  const int top = random.up_to(image.height - part.height);
  return Rect::of(part, random.up_to(image.width - part.width), top);
}

std::array<double, 2> draw_sides(Size image, Interval share, Interval ratio, Random& random) {
  const double area = double(image.pixels()) * random.uniform(share);
  const double aspect = portable::exp(random.uniform({portable::log(ratio[0]), portable::log(ratio[1])}));
  return {half_even(std::sqrt(area * aspect)), half_even(std::sqrt(area / aspect))};
}

void RandomCrop::apply(ParamSampler& sampler) const {
  const Size part = fitted(size.sample(sampler.random), sampler.size());
  sampler.reframe(GeometryStep::kReframe, anywhere_in(sampler.size(), part, sampler.random));
}

void LeastSize::apply(ParamSampler& sampler) const {
  const auto [width, height] = sampler.size();
  if (width < size.width || height < size.height) {
    fail(Fault::kBadImage, "at ", width, "x", height, " it is too small for a crop of ", size.width, "x",
         size.height);
  }
}

void RandomSizeCrop::apply(ParamSampler& sampler) const {
  const auto side = [&](int room) {
    const int least = std::min(low, room);
    return least + sampler.random.up_to(std::min(high, room) - least);
  };
  const Size image = sampler.size();
  const int width = side(is_square ? std::min(image.width, image.height) : image.width);
  const Size part{width, is_square ? width : side(image.height)};
  for (Picture& picture : sampler.pictures) picture.was_size_cropped = true;
  sampler.reframe(GeometryStep::kReframe, anywhere_in(image, part, sampler.random));
}

void RelativeCrop::apply(ParamSampler& sampler) const {
  const auto side = [&](int length, Interval share) {
    return std::clamp(int(half_up(length * sampler.random.uniform(share))), 1, length);
  };
  const Size image = sampler.size();
  const Size part{side(image.width, width), side(image.height, height)};
  sampler.reframe(GeometryStep::kReframe, anywhere_in(image, part, sampler.random));
}

void BalancedCrop::apply(ParamSampler& sampler) const {
  const Picture& picture = sampler.picture();
  const auto draw = [&] { return anywhere_in(picture.size(), fitted(size, picture.size()), sampler.random); };
  Rect part = draw();
  for (int attempt = 0; attempt < 10 && picture.label_map; ++attempt) {
    const Layer labels{picture.size(), 1, picture.resampled(picture.label_map, kIgnoredLabel)};
    if (is_balanced(*sampler.context.render(labels, part), max_share)) break;
    sampler.note("refused", part);
    part = draw();
  }
  sampler.reframe(GeometryStep::kReframe, part);
}

void CenterCrop::apply(ParamSampler& sampler) const {
  const auto start = [](int spare) { return spare < 0 ? spare / 2 : int(half_even(spare / 2.0)); };
  const Size image = sampler.size();
  sampler.reframe(GeometryStep::kReframe,
                  Rect::of(size, start(image.width - size.width), start(image.height - size.height)), fill);
}

void RandomResizedCrop::apply(ParamSampler& sampler) const {
  const Size image = sampler.size();
  const auto part = [&] {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const auto [width, height] = draw_sides(image, scale, ratio, sampler.random);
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
  sampler.reframe(GeometryStep::kReframe, part());
  sampler.resize(size.width, size.height, resample);
}

void RandomIouCrop::apply(ParamSampler& sampler) const {
  Random& random = sampler.random;
  const std::vector<Box> boxes = sampler.picture().boxes();
  const Size image = sampler.size();
  // mmdetection's offsets start at 1, which is the bound that NumPy takes where only one is given.
  const double least_offset = sampler.picture().conventions().wanted.follows_mmdet ? 1 : 0;
  // Beside the listed overlaps there are two more choices: no crop, and any crop.
  while (const size_t choice = random.below(min_ious.size() + 2)) {
    const double min_iou = choice <= min_ious.size() ? min_ious[choice - 1] : 0;
    for (int attempt = 0; attempt < 50; ++attempt) {
      const double width = image.width * random.uniform({min_side, 1});
      const double height = image.height * random.uniform({min_side, 1});
      if (height / width < 0.5 || height / width > 2) continue;
      const double left = random.uniform({least_offset, image.width - width});
      const double top = random.uniform({least_offset, image.height - height});
      const Rect rect{{int(left), int(left + width)}, {int(top), int(top + height)}};
      const auto overlaps = [&](const Box& box) { return iou(rect, box) >= min_iou; };
      const auto is_kept = [&](const Box& box) { return holds_centre(rect, box); };
      if (!rect.is_empty() && std::ranges::all_of(boxes, overlaps) &&
          (boxes.empty() || std::ranges::any_of(boxes, is_kept))) {
        return sampler.reframe(GeometryStep::kCentreCrop, rect);
      }
    }
  }
}

void BestIouCrop::apply(ParamSampler& sampler) const {
  constexpr std::array kMinIous = {0.0, 0.1, 0.3, 0.5, 0.7, 0.9};
  Random& random = sampler.random;
  const std::vector<Box> boxes = sampler.picture().boxes();
  const Size image = sampler.size();
  // One more choice is no crop.
  while (const size_t choice = random.below(kMinIous.size() + 1)) {
    for (int attempt = 0; attempt < 40; ++attempt) {
      const auto width = int(image.width * random.uniform({0.3, 1}));
      const auto height = int(image.height * random.uniform({0.3, 1}));
      if (2 * width < height || width > 2 * height) continue;
      const auto left = int((image.width - width) * random.unit());
      const Rect rect = Rect::of({width, height}, left, int((image.height - height) * random.unit()));
      const auto suits = [&](const Box& box) {
        return holds_centre(rect, box) && iou(rect, box) >= kMinIous[choice - 1];
      };
      if (std::ranges::any_of(boxes, suits)) return sampler.reframe(GeometryStep::kCentreCrop, rect);
    }
  }
}

void RandomExpand::apply(ParamSampler& sampler) const {
  if (sampler.random.unit() >= probability) return;
  const double sampled = sampler.random.uniform(ratio);
  const auto [width, height] = sampler.size();
  const auto left = int((width * sampled - width) * sampler.random.unit());
  const auto top = int((height * sampled - height) * sampler.random.unit());
  const bool clips = !sampler.picture().conventions().wanted.follows_mmdet;
  sampler.reframe(clips ? GeometryStep::kReframe : GeometryStep::kPad,
                  Rect::of({int(width * sampled), int(height * sampled)}, -left, -top), fill);
}

}  // namespace onecopy::pipeline
