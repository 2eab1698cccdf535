#include "bindings/pipeline/batches.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/pipeline/torch_memory.h"

namespace onecopy::bindings {
namespace {

using namespace pipeline;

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

nb::list parameters_of(const HeldBatch& self) {
  constexpr std::array kNames = {"resize", "flip", "reframe", "centre crop", "pad", "vertical flip"};
  nb::list all;
  for (const DrawnParameters& drawn : self.batch.parameters) {
    nb::list steps;
    for (const auto& [kind, rect, before, label_scale] : drawn.steps)
      steps.append(nb::make_tuple(kNames[kind], rect.x.begin, rect.y.begin, rect.x.size(), rect.y.size()));
    nb::list draws;
    for (const auto& [name, values] : drawn.draws) draws.append(nb::make_tuple(name, values));
    nb::dict parameters;
    parameters["steps"] = steps;
    parameters["draws"] = draws;
    if (const auto& by = drawn.distortion) {
      parameters["distortion"] =
          nb::make_tuple(by->brightness, by->contrast_before, by->saturation, by->hue, by->contrast_after,
                         nb::make_tuple(by->order[0], by->order[1], by->order[2]));
    }
    all.append(parameters);
  }
  return all;
}

nb::list paths_of(const HeldBatch& self) {
  nb::list paths;
  for (std::string_view rest = self.batch.paths; !rest.empty();) {
    const std::string_view path = rest.substr(0, rest.find('\0'));
    paths.append(own(PyUnicode_DecodeFSDefaultAndSize(path.data(), Py_ssize_t(path.size()))));
    rest.remove_prefix(path.size() + 1);
  }
  return paths;
}

nb::object ids_of(const HeldBatch& self) {
  nb::list ids;
  for (const FinishedBatch::Id& id : self.batch.ids) {
    if (const auto* integer = std::get_if<int64_t>(&id)) {
      ids.append(*integer);
    } else if (const auto* text = std::get_if<std::string>(&id)) {
      ids.append(own(PyUnicode_DecodeUTF8(text->data(), Py_ssize_t(text->size()), "surrogatepass")));
    } else {
      return nb::none();
    }
  }
  return ids;
}

nb::list failures_of(const HeldBatch& self) {
  nb::list failures;
  for (const Error& error : self.batch.failures) failures.append(to_exception(error));
  return failures;
}

nb::dict damage_of(const HeldBatch& self) {
  nb::dict damage;
  for (const auto& [image, message] : self.batch.damage) damage[nb::int_(image)] = to_text(message);
  return damage;
}

// Binds one of the batch's vectors as an array of `Value`, whose axes after the first are `shape`.
template <typename Value, typename Item, typename... Lengths>
void bind_array(nb::class_<HeldBatch>& batch, const char* name, std::vector<Item> FinishedBatch::* member,
                Lengths... shape) {
  batch.def_prop_ro(name, [=](HeldBatch& self) {
    std::vector<Item>& items = self.batch.*member;
    nb::object& array = self.arrays[&items];
    if (!array) {
      const size_t values = items.size() * sizeof(Item) / sizeof(Value);
      array = array_of<Value>(std::move(items), {(values / ... / size_t(shape)), size_t(shape)...});
    }
    return array;
  });
}

// Binds a block as the very tensor that torch allocated, or else as an array of bytes.
void bind_block(nb::class_<HeldBatch>& batch, const char* name, Block FinishedBatch::* member) {
  batch.def_prop_ro(name, [=](HeldBatch& self) {
    const Block& block = self.batch.*member;
    if (const nb::handle tensor = tensor_of(block.data)) return nb::borrow(tensor);
    nb::object& array = self.arrays[&block];
    if (!array) {
      array = block.data ? array_over(block.data.get(), {block.size}, block.data)
                         : array_of<uint8_t>(std::vector<uint8_t>(), {0});
    }
    return array;
  });
}

void bind_arrays(nb::class_<HeldBatch>& batch) {
  bind_array<int64_t>(batch, "samples", &FinishedBatch::places);
  bind_array<int64_t>(batch, "rows", &FinishedBatch::rows);
  bind_array<int64_t>(batch, "sizes", &FinishedBatch::sizes, 2);
  bind_array<int64_t>(batch, "original_sizes", &FinishedBatch::original_sizes, 2);
  bind_array<double>(batch, "matrices", &FinishedBatch::matrices, 3, 3);
  bind_array<double>(batch, "scales", &FinishedBatch::scales, 2);
  bind_array<bool>(batch, "flips", &FinishedBatch::flips);
  bind_array<bool>(batch, "size_crops", &FinishedBatch::size_crops);
  bind_array<int64_t>(batch, "image_labels", &FinishedBatch::image_labels);
  bind_array<int64_t>(batch, "offsets", &FinishedBatch::offsets);
  bind_array<int64_t>(batch, "image_numbers", &FinishedBatch::image_numbers);
  bind_array<float>(batch, "boxes", &FinishedBatch::boxes, 4);
  bind_array<float>(batch, "relative_boxes", &FinishedBatch::relative_boxes, 4);
  bind_array<int64_t>(batch, "labels", &FinishedBatch::labels);
  bind_array<bool>(batch, "crowds", &FinishedBatch::crowds);
  bind_array<float>(batch, "oriented_boxes", &FinishedBatch::oriented_boxes, 4, 2);
  bind_array<float>(batch, "flat_keypoints", &FinishedBatch::keypoints);
  bind_array<float>(batch, "flat_relative_keypoints", &FinishedBatch::relative_keypoints);
  bind_array<float>(batch, "flat_soft_labels", &FinishedBatch::soft_labels);
  bind_array<int64_t>(batch, "mask_starts", &FinishedBatch::mask_starts);
  bind_array<int64_t>(batch, "polygon_offsets", &FinishedBatch::polygon_offsets);
  bind_array<int64_t>(batch, "coordinate_offsets", &FinishedBatch::coordinate_offsets);
  bind_array<double>(batch, "coordinates", &FinishedBatch::coordinates);
  bind_block(batch, "pixel_block", &FinishedBatch::pixels);
  bind_block(batch, "mask_block", &FinishedBatch::masks);
  bind_block(batch, "label_map_block", &FinishedBatch::label_maps);
  bind_block(batch, "instance_map_block", &FinishedBatch::instance_maps);
  bind_block(batch, "byte_map_block", &FinishedBatch::byte_maps);
  bind_block(batch, "class_map_block", &FinishedBatch::class_maps);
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

nb::class_<HeldBatch> bind_finished_batch(nb::module_& module) {
  nb::class_<HeldBatch> batch(module, "FinishedBatch");
  bind_arrays(batch);
  const auto height_and_width = [](image::Size size) { return nb::make_tuple(size.height, size.width); };
  batch.def("__len__", [](const HeldBatch& self) { return self.image_count; })
      .def_prop_ro("failures", failures_of)
      .def_prop_ro("damage", damage_of)
      .def_prop_ro("plain_ids", ids_of)
      .def_prop_ro("paths", paths_of)
      .def_prop_ro("parameters", parameters_of)
      .def_prop_ro("padded", [=](const HeldBatch& self) { return height_and_width(self.batch.padded); })
      .def_prop_ro("map_size", [=](const HeldBatch& self) { return height_and_width(self.batch.map_size); })
      .def_prop_ro("is_on_gpu", [](const HeldBatch& self) { return self.batch.rendered_on_gpu != nullptr; })
      .def("hold_back",
           [](const HeldBatch& self, cuda::StreamHandle stream) {
             if (self.batch.rendered_on_gpu) self.batch.rendered_on_gpu->hold_back(stream);
           })
      .def_prop_ro("is_uniform", [](const HeldBatch& self) { return self.batch.is_uniform; })
      .def_prop_ro("knows_matrices", [](const HeldBatch& self) { return self.batch.knows_matrices; })
      .def_prop_ro("unlisted_label", [](const HeldBatch& self) { return self.batch.unlisted_label; })
      .def_prop_ro("instance_map_dtype",
                   [](const HeldBatch& self) {
                     return std::array{"uint8", "int32", "float32"}.at(size_t(self.batch.instance_map_type));
                   })
      .def_prop_ro("bad_annotation",
                   [](const HeldBatch& self) { return to_text(self.batch.totals.bad_annotation); })
      .def_prop_ro("decoded", [](const HeldBatch& self) { return self.batch.totals.decoded; })
      .def_prop_ro("counts",
                   [](const HeldBatch& self) {
                     const Totals& totals = self.batch.totals;
                     return nb::make_tuple(totals.losses.empty_boxes, totals.losses.empty_masks,
                                           totals.losses.cropped_out, totals.losses.too_small,
                                           totals.bad_annotations, self.batch.damage.size());
                   })
      .def_prop_ro("seconds", [](const HeldBatch& self) {
        const Seconds& seconds = self.batch.totals.seconds;
        return nb::make_tuple(seconds.read, seconds.decode, seconds.transform, seconds.labels);
      });
  return batch;
}

}  // namespace onecopy::bindings
