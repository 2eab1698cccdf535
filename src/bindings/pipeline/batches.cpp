#include "bindings/pipeline/batches.h"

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

nb::list polygons_of(Frame& frame) {
  nb::list instances;
  for (std::vector<image::Polygon>& polygons : frame.labels.polygons) {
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
  constexpr std::array kNames = {"resize", "flip", "reframe", "centre crop"};
  nb::list steps;
  for (const auto& [kind, rect, before] : frame.params.geometry.steps()) {
    steps.append(nb::make_tuple(kNames[kind], rect.x.begin, rect.y.begin, rect.x.size(), rect.y.size()));
  }
  nb::dict params;
  params["steps"] = steps;
  if (const auto& by = frame.params.distortion) {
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
  for (const Frame& frame : batch.frames) {
    const Geometry& geometry = frame.params.geometry;
    sizes.insert(sizes.end(), {geometry.size().height, geometry.size().width});
    original_sizes.insert(original_sizes.end(), {geometry.source().height, geometry.source().width});
    const auto [width, height] = geometry.source();
    const auto [left, top] = geometry.moved({0, 0});
    const auto [right, bottom] = geometry.moved({double(width), double(height)});
    matrices.insert(matrices.end(),
                    {(right - left) / width, 0, left, 0, (bottom - top) / height, top, 0, 0, 1});
  }
  const size_t count = batch.frames.size();
  made["sizes"] = array_of<int64_t>(std::move(sizes), {count, 2});
  made["original_sizes"] = array_of<int64_t>(std::move(original_sizes), {count, 2});
  made["matrices"] = array_of<double>(std::move(matrices), {count, 3, 3});
}

void add_instances(Batch& batch, nb::dict& made) {
  const WantedLabels& wanted = batch.recipe().wanted;
  const auto count = [](const Frame& frame) { return frame.labels.labels.size(); };
  made["boxes"] = for_each_frame(
      batch, [&](Frame& frame) { return array_of<float>(std::move(frame.labels.boxes), {count(frame), 4}); });
  if (wanted.crowds) {
    made["crowds"] = for_each_frame(
        batch, [&](Frame& frame) { return array_of<bool>(std::move(frame.labels.crowds), {count(frame)}); });
  }
  if (wanted.keypoint_count != 0) {
    made["keypoints"] = for_each_frame(batch, [&](Frame& frame) {
      return array_of<float>(std::move(frame.labels.keypoints), {count(frame), wanted.keypoint_count, 3});
    });
  }
  if (wanted.oriented_boxes) {
    made["oriented_boxes"] = for_each_frame(batch, [&](Frame& frame) {
      return array_of<float>(std::move(frame.labels.oriented_boxes), {count(frame), 4, 2});
    });
  }
  if (wanted.masks == MaskForm::kPolygons) made["polygons"] = for_each_frame(batch, polygons_of);
  if (wanted.masks == MaskForm::kBits) {
    made["masks"] = for_each_frame(batch, [&](const Frame& frame) {
      const auto [width, height] = frame.params.geometry.size();
      return array_over(reinterpret_cast<bool*>(frame.masks), {count(frame), size_t(height), size_t(width)},
                        batch.memory());
    });
  }
  made["labels"] = for_each_frame(batch, [&](Frame& frame) {
    const size_t instances = count(frame);
    return array_of<int64_t>(std::move(frame.labels.labels), {instances});
  });
}

nb::dict totals_of(const Batch& batch) {
  nb::dict totals;
  const auto add = [&](const char* name, auto amount) {
    decltype(amount(batch.frames[0])) sum = 0;
    for (const Frame& frame : batch.frames) sum += amount(frame);
    totals[name] = sum;
  };
  add("empty_boxes", [](const Frame& frame) { return frame.labels.empty_boxes; });
  add("empty_masks", [](const Frame& frame) { return frame.labels.empty_masks; });
  add("cropped_out", [](const Frame& frame) { return frame.labels.cropped_out; });
  add("too_small", [](const Frame& frame) { return frame.labels.too_small; });
  add("bad_annotations", [](const Frame& frame) { return frame.bad_annotations; });
  add("damaged_images", [](const Frame& frame) { return frame.damage.empty() ? 0 : 1; });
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
    if (frame.bad_annotations != 0) examples["bad_annotations"] = to_text(frame.first_bad_annotation);
    if (!frame.damage.empty()) examples["damaged_images"] = to_text(frame.damage);
  }
  return examples;
}

}  // namespace

nb::dict to_python(Batch& batch, bool with_params) {
  nb::dict made;
  nb::list failures;
  for (const Error& error : batch.failures) failures.append(to_exception(error));
  made["failures"] = failures;
  made["rows"] = for_each_frame(batch, [](const Frame& frame) { return frame.row; });
  if (batch.frames.empty()) return made;

  made["totals"] = totals_of(batch);
  made["examples"] = examples_of(batch);
  if (with_params) made["params"] = for_each_frame(batch, params_of);
  const auto [width, height] = batch.padded();
  made["bytes"] = array_over(batch.pixels(0), {size_t(batch.pixels(batch.frames.size()) - batch.pixels(0))},
                             batch.memory());
  made["padded"] = nb::make_tuple(height, width);
  if (batch.recipe().dataset.has_label_maps)
    made["label_maps"] =
        array_over(batch.label_map(0), {batch.frames.size(), size_t(height), size_t(width)}, batch.memory());
  add_geometry(batch, made);
  if (!batch.frames[0].label) {
    add_instances(batch, made);
    return made;
  }
  std::vector<int64_t> labels;
  labels.reserve(batch.frames.size());
  for (const Frame& frame : batch.frames)
    labels.push_back(frame.label.value_or(0) + batch.recipe().wanted.first_label);
  made["labels"] = array_of<int64_t>(std::move(labels), {batch.frames.size()});
  return made;
}

}  // namespace onecopy::bindings
