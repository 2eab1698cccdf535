#include "engine/finished_batch.h"

#include <algorithm>
#include <cmath>

namespace onecopy::pipeline {
namespace {

template <typename Item>
void append(std::vector<Item>& all, const std::vector<Item>& more) {
  all.insert(all.end(), more.begin(), more.end());
}

void add_totals(const Frame& frame, Totals& totals) {
  const Losses& losses = frame.planned().losses;
  totals.losses.empty_boxes += losses.empty_boxes;
  totals.losses.empty_masks += losses.empty_masks;
  totals.losses.cropped_out += losses.cropped_out;
  totals.losses.too_small += losses.too_small;
  totals.bad_annotations += frame.remarks.bad_annotations;
  if (frame.remarks.bad_annotations != 0) totals.bad_annotation = frame.remarks.first_bad_annotation;
  if (frame.remarks.was_decoded) ++totals.decoded;
  totals.seconds.decode += frame.seconds.decode;
  totals.seconds.transform += frame.seconds.transform;
  totals.seconds.labels += frame.seconds.labels;
}

FinishedBatch::Id id_of(const Recipe& recipe, uint32_t row) {
  const Part& part = recipe.part_with(row);
  const store::Value id = part.dataset.source->image_id(row - part.first_row);
  if (auto text = id.string()) return *std::move(text);
  const auto integer = id.integer();  // which a float or a bool may be too
  if (integer && (id.tag() == store::Tag::kInt || id.tag() >= store::Tag::kSmallInt)) return *integer;
  return {};
}

void add_image(const Frame& frame, FinishedBatch& out) {
  const Picture& picture = frame.planned();
  if (!frame.remarks.damage.empty()) out.damage.emplace_back(out.rows.size(), frame.remarks.damage);
  out.rows.push_back(picture.row);
  out.sizes.push_back({picture.size().height, picture.size().width});
  out.original_sizes.push_back({picture.original_size().height, picture.original_size().width});
  std::ranges::copy(picture.matrix().m, out.matrices.emplace_back().begin());
  if (std::ranges::any_of(out.matrices.back(), [](double each) { return std::isnan(each); }))
    out.knows_matrices = false;
  if (picture.size() != out.padded) out.is_uniform = false;
  out.scales.push_back(picture.latest_scale);
  out.flips.push_back(picture.was_flipped ? 1 : 0);
  out.size_crops.push_back(picture.was_size_cropped ? 1 : 0);
  out.paths += frame.path;
  out.paths += '\0';
}

void add_instances(const Labels& labels, FinishedBatch& out) {
  out.image_numbers.insert(out.image_numbers.end(), labels.labels.size(), int64_t(out.offsets.size() - 1));
  out.offsets.push_back(int64_t(out.image_numbers.size()));
  append(out.boxes, labels.boxes);
  append(out.labels, labels.labels);
  append(out.crowds, labels.crowds);
  append(out.keypoints, labels.keypoints);
  append(out.oriented_boxes, labels.oriented_boxes);
  for (const std::vector<image::Polygon>& polygons : labels.polygons) {
    for (const image::Polygon& polygon : polygons) {
      for (const auto& [x, y] : polygon) out.coordinates.insert(out.coordinates.end(), {x, y});
      out.coordinate_offsets.push_back(int64_t(out.coordinates.size()));
    }
    out.polygon_offsets.push_back(int64_t(out.coordinate_offsets.size() - 1));
  }
}

// The arithmetic is in float32, as the frameworks' own is.
void add_relative_labels(const Labels& labels, image::Size size, FinishedBatch& out) {
  const auto width = float(size.width);
  const auto height = float(size.height);
  for (const auto& [x0, y0, x1, y1] : labels.boxes) {
    out.relative_boxes.push_back(
        {(x0 + x1) / 2 / width, (y0 + y1) / 2 / height, (x1 - x0) / width, (y1 - y0) / height});
  }
  const std::vector<float>& points = labels.keypoints;
  for (size_t at = 0; at < points.size(); at += 3) {
    out.relative_keypoints.insert(out.relative_keypoints.end(),
                                  {points[at] / width, points[at + 1] / height, points[at + 2]});
  }
}

void add_image_labels(const Batch& batch, size_t class_count, FinishedBatch& out) {
  const int64_t first = batch.recipe().conventions.wanted.first_label;
  if (batch.recipe().mixes) out.soft_labels.resize(batch.frames.size() * class_count);
  for (const Frame& frame : batch.frames) {
    const Picture& picture = frame.planned();
    const size_t row_start = out.image_labels.size() * class_count;
    out.image_labels.push_back(first + (picture.labels.empty() ? 0 : picture.main_label()));
    if (!batch.recipe().mixes) continue;
    for (const auto [label, weight] : picture.labels) {
      if (size_t(first + label) < class_count) {
        out.soft_labels[row_start + first + label] += float(weight);
      } else if (!out.unlisted_label) {
        out.unlisted_label = first + label;
      }
    }
  }
}

template <typename Value>
Block converted(std::span<const int32_t> maps, Content content, BatchMemory& memory) {
  const size_t size = maps.size() * sizeof(Value);
  Block block{memory.take(content, size), size};
  std::ranges::transform(maps, reinterpret_cast<Value*>(block.data.get()),
                         [](int32_t each) { return Value(each); });
  return block;
}

Block class_maps_of(std::span<const int32_t> maps, const FinishedBatch& batch, BatchMemory& memory) {
  const size_t size = maps.size() * sizeof(float);
  const size_t pixels = batch.map_size.pixels();
  Block block{memory.take(Content::kClassMaps, size), size};
  std::vector<float> classes;
  for (size_t image = 0; image < batch.rows.size(); ++image) {
    const std::span labels(batch.labels.begin() + batch.offsets[image],
                           batch.labels.begin() + batch.offsets[image + 1]);
    // Ultralytics' own loader gives the background the last instance's class.
    classes.assign(1, labels.empty() ? 0 : float(labels.back()));
    for (const int64_t label : labels) classes.push_back(float(label));
    std::ranges::transform(maps.subspan(image * pixels, pixels),
                           reinterpret_cast<float*>(block.data.get()) + image * pixels,
                           [&](int32_t instance) { return classes[instance]; });
  }
  return block;
}

void add_maps(const Batch& batch, const Extras& extras, BatchMemory& memory, FinishedBatch& out) {
  using MapType = FinishedBatch::MapType;
  out.map_size = batch.instance_map_size();
  const std::span maps(batch.instance_maps.data(), batch.frames.size() * out.map_size.pixels());
  const auto [fewest, most] = std::ranges::minmax_element(
      batch.frames, {}, [](const Frame& frame) { return frame.labels.labels.size(); });
  const bool fits_bytes = most->labels.labels.size() < 256;
  // Ultralytics gives an image with no instance a map of floats, which torch.cat then turns all into.
  if (extras.collates_maps && fewest->labels.labels.empty()) {
    out.instance_map_type = MapType::kFloat32;
    out.instance_maps = converted<float>(maps, Content::kInstanceMaps, memory);
  } else if (extras.collates_maps && fits_bytes) {
    out.instance_map_type = MapType::kUint8;
    out.instance_maps = converted<uint8_t>(maps, Content::kInstanceMaps, memory);
  } else {
    out.instance_maps = converted<int32_t>(maps, Content::kInstanceMaps, memory);
  }
  if (!extras.class_maps) return;
  out.class_maps = class_maps_of(maps, out, memory);
  if (fits_bytes && !extras.collates_maps)
    out.byte_maps = converted<uint8_t>(maps, Content::kByteMaps, memory);
}

}  // namespace

FinishedBatch FinishedBatch::of(Batch& batch, const Extras& extras, BatchMemory& memory) {
  FinishedBatch out;
  batch.finish_pixels(memory);
  out.places = batch.frames_that_loaded();
  batch.set_failures_aside();
  out.failures = std::move(batch.failures);
  if (batch.frames.empty()) return out;

  const size_t count = batch.frames.size();
  out.padded = batch.padded();
  out.pixels = {batch.pixel_memory, count * batch.frame_bytes()};
  out.rendered_on_gpu = batch.rendered_on_gpu;
  out.label_maps = {batch.label_map_memory, size_t(batch.label_map(count) - batch.label_map(0))};
  out.masks.data = batch.mask_memory;
  for (Frame& frame : batch.frames) {
    const Picture& picture = frame.planned();
    add_totals(frame, out.totals);
    add_image(frame, out);
    out.ids.push_back(id_of(batch.recipe(), frame.row));
    add_instances(frame.labels, out);
    out.mask_starts.push_back(frame.masks - out.masks.data.get());
    out.masks.size = out.mask_starts.back() + frame.mask_bytes;
    if (extras.relative_to != Extras::RelativeTo::kNothing) {
      const bool is_padded = extras.relative_to == Extras::RelativeTo::kPadded;
      add_relative_labels(frame.labels, is_padded ? out.padded : picture.size(), out);
    }
    if (batch.keeps_draws())
      out.parameters.push_back({picture.geometry().steps(), std::move(frame.draws), picture.distortion()});
  }
  if (!batch.frames[0].planned().labels.empty()) {
    add_image_labels(batch, extras.class_count, out);
  } else if (batch.recipe().conventions.wanted.masks == MaskForm::kOverlap) {
    add_maps(batch, extras, memory, out);
  }
  return out;
}

}  // namespace onecopy::pipeline
