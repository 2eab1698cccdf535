#include "pipeline/transforms.h"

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

void reframe_with_fill(Drawing& drawing, Rect rect) {
  if (rect.within(Rect::of(drawing.geometry.size())) != rect) drawing.distorts_fill = false;
  drawing.geometry.reframe(rect);
}

double iou(Rect rect, const Box& box) {
  const double width = std::min<double>(rect.x.end, box[2]) - std::max<double>(rect.x.begin, box[0]);
  const double height = std::min<double>(rect.y.end, box[3]) - std::max<double>(rect.y.begin, box[1]);
  const double both = std::max(width, 0.0) * std::max(height, 0.0);
  return both / (double(rect.size().pixels()) + (box[2] - box[0]) * (box[3] - box[1]) - both);
}

}  // namespace

Size SizeRange::draw(Random& random) const {
  const int height = low.height + up_to(random, high.height - low.height);
  return {low.width + up_to(random, high.width - low.width), height};
}

void Resize::apply(Drawing& drawing) const {
  const Size drawn = size.draw(drawing.random);
  if (!keeps_ratio) return drawing.geometry.resize(drawn.width, drawn.height);
  const auto [width, height] = drawing.geometry.size();
  const double scale = std::min(double(std::max(drawn.width, drawn.height)) / std::max(width, height),
                                double(std::min(drawn.width, drawn.height)) / std::min(width, height));
  drawing.geometry.resize(half_up(width * scale), half_up(height * scale));
}

void ResizeShortestEdge::apply(Drawing& drawing) const {
  const double shortest = sizes[drawing.random.below(sizes.size())];
  double width = drawing.geometry.size().width;
  double height = drawing.geometry.size().height;
  double& longer = height < width ? width : height;
  double& shorter = height < width ? height : width;
  longer = rounds_down ? std::floor(shortest * longer / shorter) : longer * (shortest / shorter);
  shorter = shortest;
  if (max_size && longer > *max_size) {
    shorter = rounds_down ? std::floor(*max_size * shorter / longer) : shorter * (*max_size / longer);
    longer = *max_size;
  }
  drawing.geometry.resize(half_up(width), half_up(height));
}

void RandomFlip::apply(Drawing& drawing) const {
  if (drawing.random.unit() < probability) drawing.geometry.add({Step::kFlip, {}});
}

void RandomCrop::apply(Drawing& drawing) const {
  const Size image = drawing.geometry.size();
  const Size part = Rect::of(size.draw(drawing.random)).within(Rect::of(image)).size();
  drawing.geometry.reframe(anywhere_in(image, part, drawing.random));
}

void CenterCrop::apply(Drawing& drawing) const {
  const auto start = [](int spare) { return spare < 0 ? spare / 2 : int(half_even(spare / 2.0)); };
  const Size image = drawing.geometry.size();
  reframe_with_fill(drawing,
                    Rect::of(size, start(image.width - size.width), start(image.height - size.height)));
}

void LargeScaleJitter::apply(Drawing& drawing) const {
  const double drawn = uniform(drawing.random, scale);
  const auto [width, height] = drawing.geometry.size();
  const double factor = std::min(size.height * drawn / height, size.width * drawn / width);
  drawing.geometry.resize(half_even(width * factor), half_even(height * factor));
  const Size image = drawing.geometry.size();
  const double share = drawing.random.unit();  // one for both axes
  const auto start = [&](int spare) { return int(half_even(std::max(spare, 0) * share)); };
  reframe_with_fill(drawing,
                    Rect::of(size, start(image.width - size.width), start(image.height - size.height)));
}

void RandomResizedCrop::apply(Drawing& drawing) const {
  const Size image = drawing.geometry.size();
  const auto part = [&] {
    for (int attempt = 0; attempt < 10; ++attempt) {
      const double area = double(image.pixels()) * uniform(drawing.random, scale);
      const double aspect = std::exp(uniform(drawing.random, {std::log(ratio[0]), std::log(ratio[1])}));
      const double width = half_even(std::sqrt(area * aspect));
      const double height = half_even(std::sqrt(area / aspect));
      if (width > 0 && width <= image.width && height > 0 && height <= image.height) {
        return anywhere_in(image, {int(width), int(height)}, drawing.random);
      }
    }
    const auto side = [](double allowed, int whole) {
      return int(std::clamp<double>(half_even(allowed), 1, whole));
    };
    const Size middle{side(image.height * ratio[1], image.width), side(image.width / ratio[0], image.height)};
    return Rect::of(middle, (image.width - middle.width) / 2, (image.height - middle.height) / 2);
  };
  drawing.geometry.reframe(part());
  drawing.geometry.resize(size.width, size.height);
}

void RandomIouCrop::apply(Drawing& drawing) const {
  Random& random = drawing.random;
  std::vector<Box> boxes;
  for (const Box& box : drawing.boxes) {
    if (const auto mapped = drawing.geometry.map(box)) boxes.push_back(*mapped);
  }
  const Size image = drawing.geometry.size();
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
        return drawing.geometry.add({Step::kCentreCrop, rect});
      }
    }
  }
}

void RandomExpand::apply(Drawing& drawing) const {
  if (drawing.random.unit() >= probability) return;
  const double drawn = uniform(drawing.random, ratio);
  const auto [width, height] = drawing.geometry.size();
  const auto left = int((width * drawn - width) * drawing.random.unit());
  const auto top = int((height * drawn - height) * drawing.random.unit());
  reframe_with_fill(drawing, Rect::of({int(width * drawn), int(height * drawn)}, -left, -top));
}

void PhotometricDistortion::apply(Drawing& drawing) const {
  Random& random = drawing.random;
  const auto half_the_time = [&](Interval interval, float otherwise) {
    return random.below(2) == 0 ? otherwise : float(uniform(random, interval));
  };
  image::Distortion& drawn = drawing.distortion.emplace();
  drawn.brightness = half_the_time({-brightness, brightness}, 0);
  float& either_contrast = random.below(2) == 0 ? drawn.contrast_before : drawn.contrast_after;
  either_contrast = half_the_time(contrast, 1);
  drawn.saturation = half_the_time(saturation, 1);
  drawn.hue = half_the_time({-hue, hue}, 0);
  if (swaps_channels && random.below(2) == 0) random.shuffle(drawn.order);
  drawing.distorts_fill = true;
}

Draws compose(const std::vector<Transform>& transforms, Size source, std::vector<Box> boxes, Random random) {
  Drawing drawing{{Geometry(source), std::nullopt}, random, std::move(boxes)};
  for (const Transform& transform : transforms)
    std::visit([&](const auto& step) { step.apply(drawing); }, transform);
  try {
    image::checked_size(drawing.geometry.size().width, drawing.geometry.size().height);
  } catch (const Error& error) {
    fail(error.fault(), "after resizing, ", error.what(), " (set max_size)");
  }
  return std::move(static_cast<Draws&>(drawing));
}

}  // namespace onecopy::pipeline
