#include "transforms/mixing.h"

#include <algorithm>
#include <iterator>

#include "transforms/polygons.h"
#include "transforms/rounding.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;
using image::Size;

constexpr int kMmdetPartnerTries = 15;

// `weight` is the share that stays the picture's own.
void join_labels(Picture& picture, Picture& other, double weight) {
  std::ranges::move(other.instances, std::back_inserter(picture.instances));
  for (WeightedLabel& own : picture.labels) own.weight *= weight;
  for (const WeightedLabel& added : other.labels)
    picture.labels.push_back({added.label, added.weight * (1 - weight)});
}

// A larger partner is cut at a uniform place, and a smaller one is filled up at the right and bottom.
void fit_to_sample(ParamSampler& sampler, Picture& other, image::Rgb fill) {
  const auto offset = [&](int excess) { return excess > 0 ? int(sampler.random.below(excess)) : 0; };
  const int top = offset(other.size().height - sampler.size().height);
  const int left = offset(other.size().width - sampler.size().width);
  sampler.note("offset", {double(left), double(top)});
  other.place(Rect::of(other.size(), -left, -top), sampler.size(), fill);
}

// Lays a part of `other` over the picture. Both are flattened, and have one size.
void paste(Picture& picture, const Picture& other, Rect part, const LayerPtr& mask) {
  const auto pasted = [&](const LayerPtr& below, const LayerPtr& above) {
    return make_layer(below->size, below->channels,
                      Pasted{below, {}, {{above, Rect::of(above->size), part, mask}}});
  };
  picture.image = pasted(picture.image, other.image);
  if (picture.label_map) picture.label_map = pasted(picture.label_map, other.label_map);
}

// Merges four layers, each of which has been placed alone on the canvas.
LayerPtr merged(std::span<const Picture> quarters, LayerPtr Picture::* which) {
  const LayerPtr& first = quarters[0].*which;
  if (!first) return nullptr;
  Pasted all{nullptr, std::get<Pasted>(first->content).fill, {}};
  for (const Picture& quarter : quarters)
    all.pieces.push_back(std::get<Pasted>((quarter.*which)->content).pieces[0]);
  return make_layer(first->size, first->channels, std::move(all));
}

Rect cutmix_part(ParamSampler& sampler, double alpha) {
  const Size size = sampler.size();
  const double lambda = sampler.random.beta(alpha);
  const int x = sampler.random.up_to(size.width - 1);
  const int y = sampler.random.up_to(size.height - 1);
  sampler.note("cut", {lambda, double(x), double(y)});
  const auto around = [&](int centre, int length) {
    const int side = int(length * std::sqrt(1 - lambda));
    // timm keeps an odd side, and Ultralytics makes it even.
    const int odd = sampler.picture().labels.empty() ? 0 : side % 2;
    return image::Range{centre - side / 2, centre + side / 2 + odd};
  };
  return Rect{around(x, size.width), around(y, size.height)}.within(Rect::of(size));
}

// Returns the candidates that hide little of any instance, those that hide least first.
std::vector<Instance> hiding_little(std::vector<Instance> candidates, const std::vector<Instance>& present) {
  std::vector<std::pair<double, size_t>> ranked;
  for (size_t i = 0; i < candidates.size(); ++i) {
    double most = 0;
    for (const Instance& each : present)
      most = std::max(most, shared_area(candidates[i].box, each.box) / area_of(each.box));
    if (most < 0.3 && (candidates[i].mask || !candidates[i].polygons.empty())) ranked.emplace_back(most, i);
  }
  std::ranges::sort(ranked);
  std::vector<Instance> chosen;
  chosen.reserve(ranked.size());
  for (const auto& [hidden, i] : ranked) chosen.push_back(std::move(candidates[i]));
  return chosen;
}

}  // namespace

void Mosaic::apply(ParamSampler& sampler) const {
  std::vector<Picture> quarters{sampler.picture()};
  quarters[0].flatten();
  while (quarters.size() < 4) quarters.push_back(sampler.partner(std::nullopt));
  const auto y = int(size.height * sampler.random.uniform(centre));
  const auto x = int(size.width * sampler.random.uniform(centre));
  sampler.note("mosaic", {double(x), double(y)});
  std::array<double, 4> areas{};
  const Size canvas{2 * size.width, 2 * size.height};
  for (size_t i = 0; i < 4; ++i) {
    const Size own = quarters[i].size();
    const Rect place = Rect::of(own, i % 2 == 0 ? x - own.width : x, i < 2 ? y - own.height : y);
    quarters[i].place(place, canvas, fill);
    areas[i] = double(place.within(Rect::of(canvas)).size().pixels());
  }
  const LayerPtr image = merged(quarters, &Picture::image);
  const LayerPtr label_map = merged(quarters, &Picture::label_map);
  Picture& picture = sampler.picture() = std::move(quarters[0]);
  picture.image = image;
  picture.label_map = label_map;
  for (size_t i = 1; i < 4; ++i) {
    const double so_far = std::exchange(areas[0], areas[0] + areas[i]);
    join_labels(picture, quarters[i], so_far / std::max(areas[0], 1.0));
  }
}

void MixUp::apply(ParamSampler& sampler) const {
  Picture& picture = sampler.picture();
  picture.flatten();
  // mmdetection looks for boxes in what the partner's steps have left.
  const bool follows_mmdet = picture.conventions().wanted.follows_mmdet;
  Picture other = sampler.partner(partner, needs_boxes && !follows_mmdet);
  for (int tries = 1; follows_mmdet && other.instances.empty() && tries < kMmdetPartnerTries; ++tries)
    other = sampler.partner(partner);
  if (needs_boxes && other.instances.empty()) return;
  if (follows_mmdet) {
    picture.keep_if([&](const Instance& each) { return reaches_into(each.box, Rect::of(picture.size())); },
                    picture.losses.cropped_out);
  }
  fit_to_sample(sampler, other, fill);
  const int weight = alpha ? int(half_even(256 * sampler.random.beta(*alpha))) : 128;
  sampler.note("mixup", {weight / 256.0});
  // timm rounds, and the detectors' trainers truncate.
  picture.image =
      make_layer(picture.size(), 3, Blended{picture.image, other.image, weight, !picture.labels.empty()});
  if (weight < 128) picture.label_map = other.label_map;
  join_labels(picture, other, weight / 256.0);
}

void CutMix::apply(ParamSampler& sampler) const {
  Picture& picture = sampler.picture();
  picture.flatten();
  Picture other = sampler.partner(partner);
  fit_to_sample(sampler, other, fill);
  std::vector<Rect> free;
  for (int i = 0; i < 3; ++i) {
    const Rect part = cutmix_part(sampler, alpha);
    const auto is_touched = [&](const Instance& each) { return shared_area(box_of(part), each.box) > 0; };
    if (std::ranges::none_of(picture.instances, is_touched)) free.push_back(part);
  }
  if (free.empty()) return;
  const size_t choice = sampler.random.below(free.size());
  const Rect part = free[choice];
  sampler.note("cutmix", {double(choice)});
  other.keep_if(
      [&](Instance& each) {
        const bool has_outline = !each.polygons.empty() && !(judges_by_sample && picture.instances.empty());
        const double least = (has_outline ? 0.01 : 0.1) * area_of(each.box);
        if (shared_area(box_of(part), each.box) < least) return false;
        if (each.mask)
          each.mask =
              make_layer(other.size(), 1, Pasted{nullptr, {}, {{each.mask, Rect::of(other.size()), part}}});
        return each.clip(part, picture.conventions().wanted);
      },
      other.losses.cropped_out);
  // Among boxes alone, a patch of background teaches nothing.
  if (other.instances.empty() && other.labels.empty() && !other.label_map) return;
  paste(picture, other, part, nullptr);
  join_labels(picture, other, 1 - double(part.size().pixels()) / double(picture.size().pixels()));
}

void CopyPaste::apply(ParamSampler& sampler) const {
  Picture& picture = sampler.picture();
  picture.flatten();
  if (spares_backgrounds && picture.instances.empty()) return;
  Picture other = mirrors_itself ? picture : sampler.partner(partner);
  if (mirrors_itself) {
    other.flip(GeometryStep::kFlip);
    other.flatten();
  } else {
    fit_to_sample(sampler, other, {});
  }
  other.instances = hiding_little(std::move(other.instances), picture.instances);
  other.instances.resize(size_t(half_even(share * double(other.instances.size()))));
  sampler.note("copy-paste", {double(other.instances.size())});
  if (other.instances.empty()) return;
  Pasted all{nullptr, {}, {}};
  Rect bounds = reach_of(other.instances[0], other.size());
  for (const Instance& instance : other.instances) {
    const Rect reach = reach_of(instance, other.size());
    const LayerPtr mask = other.mask_of(instance);
    all.pieces.push_back({mask, Rect::of(other.size()), reach, mask});
    bounds = {{std::min(bounds.x.begin, reach.x.begin), std::max(bounds.x.end, reach.x.end)},
              {std::min(bounds.y.begin, reach.y.begin), std::max(bounds.y.end, reach.y.end)}};
  }
  paste(picture, other, bounds, make_layer(other.size(), 1, std::move(all)));
  join_labels(picture, other, 1);
}

}  // namespace onecopy::pipeline
