#include "bindings/pipeline/batches.h"

#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"

namespace onecopy::bindings {
namespace {

using namespace pipeline;

template <typename Make>
nb::list for_each_frame(Batch& batch, Make make) {
  nb::list items;
  for (Frame& frame : batch.frames) items.append(make(frame));
  return items;
}

nb::list polygon_lists(Labels& labels) {
  nb::list instances;
  for (std::vector<image::Polygon>& polygons : labels.polygons) {
    nb::list parts;
    for (image::Polygon& polygon : polygons) {
      const size_t numbers = 2 * polygon.size();
      parts.append(array_of<double>(std::move(polygon), {numbers}));
    }
    instances.append(parts);
  }
  return instances;
}

nb::dict params_of(const Frame& frame) {
  constexpr std::array kNames = {"resize", "flip", "reframe", "centre crop", "pad", "vertical flip"};
  nb::list steps;
  for (const auto& [kind, rect, before, label_scale] : frame.planned().geometry().steps()) {
    steps.append(nb::make_tuple(kNames[kind], rect.x.begin, rect.y.begin, rect.x.size(), rect.y.size()));
  }
  nb::dict params;
  params["steps"] = steps;
  nb::list draws;
  for (const auto& [name, values] : frame.draws) draws.append(nb::make_tuple(name, values));
  params["draws"] = draws;
  if (const auto& by = frame.planned().distortion()) {
    params["distortion"] =
        nb::make_tuple(by->brightness, by->contrast_before, by->saturation, by->hue, by->contrast_after,
                       nb::make_tuple(by->order[0], by->order[1], by->order[2]));
  }
  return params;
}

void add_geometry(const Batch& batch, nb::dict& made) {
  std::vector<int64_t> sizes;
  std::vector<int64_t> original_sizes;
  std::vector<double> matrices;
  std::vector<std::array<double, 2>> scales;
  std::vector<uint8_t> flips;
  for (const Frame& frame : batch.frames) {
    const Picture& picture = frame.planned();
    sizes.insert(sizes.end(), {picture.size().height, picture.size().width});
    original_sizes.insert(original_sizes.end(),
                          {picture.original_size().height, picture.original_size().width});
    std::ranges::copy(picture.matrix().m, std::back_inserter(matrices));
    scales.push_back(picture.latest_scale);
    flips.push_back(picture.was_flipped ? 1 : 0);
  }
  const size_t count = batch.frames.size();
  made["sizes"] = array_of<int64_t>(std::move(sizes), {count, 2});
  made["original_sizes"] = array_of<int64_t>(std::move(original_sizes), {count, 2});
  made["matrices"] = array_of<double>(std::move(matrices), {count, 3, 3});
  made["scales"] = array_of<double>(std::move(scales), {count, 2});
  made["flips"] = array_of<bool>(std::move(flips), {count});
}

void add_instances(Batch& batch, nb::dict& made) {
  const WantedLabels& wanted = batch.recipe().conventions.wanted;
  if (wanted.masks == MaskForm::kBits) {
    made["masks"] = for_each_frame(batch, [&](const Frame& frame) {
      const auto [width, height] = frame.planned().size();
      const bool is_packed = batch.recipe().packs_masks;
      const auto shape = {frame.labels.labels.size(), size_t(height), mask_row_bytes(width, is_packed)};
      return is_packed ? array_over(frame.masks, shape, batch.memory())
                       : array_over(reinterpret_cast<bool*>(frame.masks), shape, batch.memory());
    });
  }
  if (wanted.masks == MaskForm::kOverlap) {
    const auto [width, height] = batch.instance_map_size();
    made["instance_maps"] = array_of<int32_t>(std::move(batch.instance_maps),
                                              {batch.frames.size(), size_t(height), size_t(width)});
  }
  for (Frame& frame : batch.frames) {
    for (const auto [name, value] : arrays_of(frame.labels, wanted)) {
      if (!made.contains(name)) made[name] = nb::list();
      nb::borrow<nb::list>(made[name]).append(value);
    }
  }
}

void add_image_labels(Batch& batch, nb::dict& made) {
  const int64_t first = batch.recipe().conventions.wanted.first_label;
  std::vector<int64_t> labels;
  nb::list mixed;
  for (const Frame& frame : batch.frames) {
    const Picture& picture = frame.planned();
    if (batch.recipe().mixes) {
      for (const auto [label, weight] : picture.labels)
        mixed.append(nb::make_tuple(labels.size(), first + label, weight));
    }
    labels.push_back(first + (picture.labels.empty() ? 0 : picture.main_label()));
  }
  made["labels"] = array_of<int64_t>(std::move(labels), {batch.frames.size()});
  if (batch.recipe().mixes) made["label_weights"] = mixed;
}

nb::dict totals_of(const Batch& batch) {
  nb::dict totals;
  const auto add = [&](const char* name, auto amount) {
    decltype(amount(batch.frames[0])) sum = 0;
    for (const Frame& frame : batch.frames) sum += amount(frame);
    totals[name] = sum;
  };
  add("empty_boxes", [](const Frame& frame) { return frame.planned().losses.empty_boxes; });
  add("empty_masks", [](const Frame& frame) { return frame.planned().losses.empty_masks; });
  add("cropped_out", [](const Frame& frame) { return frame.planned().losses.cropped_out; });
  add("too_small", [](const Frame& frame) { return frame.planned().losses.too_small; });
  add("bad_annotations", [](const Frame& frame) { return frame.remarks.bad_annotations; });
  add("damaged_images", [](const Frame& frame) { return frame.remarks.damage.empty() ? 0 : 1; });
  add("decoded", [](const Frame& frame) { return frame.remarks.was_decoded ? 1 : 0; });
  add("decode", [](const Frame& frame) { return frame.seconds.decode; });
  add("transform", [](const Frame& frame) { return frame.seconds.transform; });
  add("labels", [](const Frame& frame) { return frame.seconds.labels; });
  totals["read"] = batch.starved_seconds;
  return totals;
}

// A message for each count that has any.
nb::dict examples_of(const Batch& batch) {
  nb::dict examples;
  for (const Frame& frame : batch.frames) {
    if (frame.remarks.bad_annotations != 0)
      examples["bad_annotations"] = to_text(frame.remarks.first_bad_annotation);
    if (!frame.remarks.damage.empty()) examples["damaged_images"] = to_text(frame.remarks.damage);
  }
  return examples;
}

}  // namespace

nb::dict arrays_of(Labels& labels, const WantedLabels& wanted) {
  const size_t count = labels.labels.size();
  nb::dict arrays;
  arrays["boxes"] = array_of<float>(std::move(labels.boxes), {count, 4});
  arrays["labels"] = array_of<int64_t>(std::move(labels.labels), {count});
  if (wanted.crowds) arrays["crowds"] = array_of<bool>(std::move(labels.crowds), {count});
  if (wanted.keypoint_count != 0)
    arrays["keypoints"] = array_of<float>(std::move(labels.keypoints), {count, wanted.keypoint_count, 3});
  if (wanted.oriented_boxes)
    arrays["oriented_boxes"] = array_of<float>(std::move(labels.oriented_boxes), {count, 4, 2});
  if (wanted.masks == MaskForm::kPolygons) arrays["polygons"] = polygon_lists(labels);
  return arrays;
}

nb::dict to_python(Batch& batch) {
  nb::dict made;
  nb::list failures;
  for (const Error& error : batch.failures) failures.append(to_exception(error));
  made["failures"] = failures;
  made["rows"] = for_each_frame(batch, [](const Frame& frame) { return frame.row; });
  made["totals"] = totals_of(batch);
  made["examples"] = examples_of(batch);
  if (batch.frames.empty()) return made;

  made["paths"] = for_each_frame(batch, [](const Frame& frame) {
    return own(PyUnicode_DecodeFSDefaultAndSize(frame.path.data(), Py_ssize_t(frame.path.size())));
  });
  if (batch.keeps_draws()) made["params"] = for_each_frame(batch, params_of);
  const auto [width, height] = batch.padded();
  made["bytes"] = array_over(batch.pixels(0), {size_t(batch.pixels(batch.frames.size()) - batch.pixels(0))},
                             batch.memory());
  made["padded"] = nb::make_tuple(height, width);
  if (batch.recipe().has_label_maps())
    made["label_maps"] =
        array_over(batch.label_map(0), {batch.frames.size(), size_t(height), size_t(width)}, batch.memory());
  add_geometry(batch, made);
  if (batch.frames[0].planned().labels.empty()) {
    add_instances(batch, made);
  } else {
    add_image_labels(batch, made);
  }
  return made;
}

}  // namespace onecopy::bindings
