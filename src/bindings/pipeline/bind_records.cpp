#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/label_colors.h"
#include "bindings/pipeline/records.h"
#include "engine/samples.h"
#include "image/rle.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;
using namespace pipeline;
// A row has an image's width and height: zeros where it was not decoded, and -1 where that failed.
using DecodedSizes = nb::ndarray<const int32_t, nb::shape<-1, 2>, nb::c_contig>;

RecordSource::Labels labels_of(const std::optional<nb::dict>& by_spelling) {
  if (!by_spelling) return std::nullopt;
  RecordSource::Labels::value_type labels;
  for (const auto [id, label] : *by_spelling)
    labels[to_string(nb::cast<nb::bytes>(id))] = nb::cast<uint32_t>(label);
  return labels;
}

void init_records(Records* self, const Table& images, std::optional<uint32_t> annotations, bool is_canonical,
                  const std::optional<nb::dict>& labels, const nb::bytes& name, bool has_label_maps,
                  const nb::dict& label_colors) {
  const RecordSource::Tables tables{uint32_t(images.number()), annotations, is_canonical};
  Dataset dataset{.source = std::make_shared<RecordSource>(images.decoder()->store(), tables,
                                                           labels_of(labels), to_string(name)),
                  .views = {},
                  .origin = {},
                  .has_label_maps = has_label_maps,
                  .label_colors = to_label_colors(label_colors)};
  new (self) Records{images.decoder(), std::move(dataset)};
}

void init_wanted(WantedLabels* self, int64_t first_label, bool crowds, MaskForm masks, bool oriented_boxes,
                 std::vector<std::vector<uint32_t>> mirrors, double keypoint_shift, bool inspects,
                 size_t outline_points, int mask_ratio, bool follows_mmdet, bool clamps_oriented_boxes,
                 bool follows_detectron2) {
  size_t count = 0;
  for (const auto& mirror : mirrors) count = std::max(count, mirror.size());
  new (self) WantedLabels{first_label,
                          crowds,
                          masks,
                          oriented_boxes,
                          count,
                          std::move(mirrors),
                          keypoint_shift,
                          inspects,
                          false,
                          outline_points,
                          mask_ratio,
                          follows_mmdet,
                          clamps_oriented_boxes,
                          follows_detectron2};
}

size_t checked_row(const Records& records, int64_t row) {
  const auto size = int64_t(records.source().size());
  if (row < -size || row >= size) throw nb::index_error("image index out of range");
  return row < 0 ? row + size : row;
}

nb::object record_at(const Records& records, int64_t index) {
  const RecordSource& source = records.source();
  const size_t row = checked_row(records, index);
  if (source.is_canonical()) return records.decode(source.image_record(row));
  std::vector<store::Cursor> found = source.annotation_records(source.image_id(row));
  nb::object image = records.decode(source.image_record(row));
  const nb::object annotations = own(PyList_New(Py_ssize_t(found.size())));
  for (size_t i = 0; i < found.size(); ++i)
    PyList_SET_ITEM(annotations.ptr(), i, records.decoder->decode(found[i]).release().ptr());
  image[records.annotations_key] = annotations;
  return image;
}

void set_references(Records& records, uint32_t count, int before, int after, bool is_bilateral,
                    bool leaves_key_out) {
  const RecordSource& source = records.source();
  records.dataset.views = {count + 1, Views::References{before, after, is_bilateral, leaves_key_out},
                           std::make_shared<RecordsById>(source.store(), source.tables().images, "video_id")};
}

nb::object image_at(const Records& records, int64_t index) {
  const size_t row = checked_row(records, index);
  try {
    const ImageRecord record = records.source().image(row);
    nb::dict image;
    image["id"] = records.decode(record.id);
    image["place"] = to_text(records.source().place_of_image(row).describe(""));
    image["file_name"] = to_bytes(as_bytes(record.file_name));
    if (record.size) image["size"] = nb::make_tuple(record.size->width, record.size->height);
    if (record.label) image["label"] = *record.label;
    if (record.label_map) image["label_map"] = to_bytes(as_bytes(*record.label_map));
    return image;
  } catch (const BadRecord&) {
    return nb::none();
  }
}

nb::list annotations_at(const Records& records, int64_t index, const WantedLabels& wanted) {
  CheckSink unheard(0);
  AnnotationReader reader(records.source(), wanted, unheard);
  nb::list annotations;
  for (const auto& [record, place] : records.source().annotations_of(checked_row(records, index))) {
    const Annotation found = reader.read(record, place, std::nullopt);
    const Segmentation& mask = found.segmentation;
    nb::dict annotation;
    annotation["place"] = to_text(place.describe(""));
    annotation["box"] = found.box;
    annotation["label"] = found.label;
    annotation["polygons"] = mask.polygons;
    annotation["runs"] = mask.runs;
    annotation["size_of_runs"] = nb::make_tuple(mask.size_of_runs.width, mask.size_of_runs.height);
    annotation["keypoints"] = found.keypoints;
    annotation["oriented_box"] = found.oriented_box;
    annotations.append(annotation);
  }
  return annotations;
}

nb::tuple validate_for_pipeline(const Records& records, const WantedLabels& wanted, bool skips_bad_records,
                                bool skips_empty, double repeat_threshold, int threads) {
  PipelineSink sink(skips_bad_records);
  Validation validation;
  Samples samples;
  {
    const WithoutGil released;
    validation = validate(records.source(), wanted, sink, threads);
    samples = select_samples(records.source(), records.dataset.views, validation.images, sink, skips_empty,
                             repeat_threshold);
  }
  return nb::make_tuple(std::move(samples), std::move(validation), to_text(sink.first_message()));
}

nb::dict describe_fault(const RecordFault& fault) {
  nb::dict described;
  described["place"] = to_text(fault.place.describe(fault.field));
  described["list"] = fault.place.list;
  described["row"] = fault.place.row;
  described["annotation"] = fault.place.annotation;
  described["field"] = fault.field;
  described["problem"] = to_text(fault.problem);
  return described;
}

nb::tuple validate_for_check(const Records& records, const WantedLabels& wanted, const DecodedSizes& sizes,
                             size_t kept_per_kind, int threads) {
  std::vector<DecodedImage> decoded(sizes.shape(0));
  for (size_t row = 0; row < decoded.size(); ++row) {
    decoded[row].has_failed = sizes(row, 0) < 0;
    if (!decoded[row].has_failed) decoded[row].size = {sizes(row, 0), sizes(row, 1)};
  }
  CheckSink sink(kept_per_kind);
  Validation validation;
  {
    const WithoutGil released;
    validation = validate(records.source(), wanted, sink, threads, decoded);
    select_samples(records.source(), records.dataset.views, validation.images, sink, false, 0);
  }
  nb::dict by_kind;
  for (const auto& [kind, tally] : sink.by_kind()) {
    nb::list faults;
    for (const RecordFault& fault : tally.first) faults.append(describe_fault(fault));
    by_kind[to_text(kind)] = nb::make_tuple(tally.count, faults);
  }
  return nb::make_tuple(std::move(validation), by_kind);
}

std::vector<size_t> rows_without_usable_box(const Validation& validation) {
  std::vector<size_t> rows;
  for (size_t row = 0; row < validation.images.size(); ++row) {
    if (!validation.images[row].has_usable_box) rows.push_back(row);
  }
  return rows;
}

template <typename T>
using Column = nb::ndarray<const T, nb::ndim<1>, nb::c_contig>;

void init_samples(Samples* self, const Column<Key>& keys, const Column<float>& aspects,
                  const Column<float>& repeats, const Column<double>& weights) {
  const auto copied = [](const auto& column) {
    return std::vector(column.data(), column.data() + column.size());
  };
  new (self) Samples{copied(keys), copied(aspects), copied(repeats), copied(weights)};
}

void bind_results(nb::module_& module) {
  nb::class_<Samples>(module, "Samples")
      .def("__init__", init_samples, "keys"_a, "aspects"_a, "repeats"_a, "weights"_a)
      .def("__len__", [](const Samples& samples) { return samples.keys.size(); })
      .def_prop_ro(
          "keys", [](const Samples& self) { return array_of<Key>(self.keys, {self.keys.size()}); },
          nb::rv_policy::automatic)
      .def_prop_ro(
          "aspects", [](const Samples& self) { return array_of<float>(self.aspects, {self.aspects.size()}); },
          nb::rv_policy::automatic)
      .def_ro("repeats", &Samples::repeats);
  nb::class_<Validation>(module, "Validation")
      .def_ro("annotations", &Validation::annotations)
      .def_ro("spoiled_annotations", &Validation::spoiled_annotations)
      .def_ro("crowds", &Validation::crowds)
      .def_ro("negative_boxes", &Validation::negative_boxes)
      .def_ro("orphans", &Validation::orphans)
      .def_ro("first_orphan", &Validation::first_orphan)
      .def_ro("usable_boxes", &Validation::usable_boxes)
      .def_prop_ro("is_mostly_crowds", &Validation::is_mostly_crowds)
      .def_prop_ro("has_fractions_for_boxes", &Validation::has_fractions_for_boxes)
      .def_prop_ro("spoiled_images",
                   [](const Validation& self) {
                     return std::ranges::count(self.images, true, &ValidatedImage::is_spoiled);
                   })
      .def("rows_without_usable_box", rows_without_usable_box);
}

}  // namespace

void bind_records(nb::module_& module) {
  bind_results(module);
  module.def("decode_counts", image::decode_counts);
  nb::enum_<MaskForm>(module, "MaskForm")
      .value("NONE", MaskForm::kNone)
      .value("BITS", MaskForm::kBits)
      .value("POLYGONS", MaskForm::kPolygons)
      .value("OVERLAP", MaskForm::kOverlap);
  nb::class_<WantedLabels>(module, "WantedLabels")
      .def("__init__", init_wanted, "first_label"_a = 0, "crowds"_a = false, "masks"_a = MaskForm::kNone,
           "oriented_boxes"_a = false, "mirrors"_a = nb::list(), "keypoint_shift"_a = 0.0,
           "inspects"_a = false, "outline_points"_a = 0, "mask_ratio"_a = 1, "follows_mmdet"_a = false,
           "clamps_oriented_boxes"_a = false, "follows_detectron2"_a = false)
      .def_ro("mirrors", &WantedLabels::mirrors);
  nb::class_<Records>(module, "Records")
      .def("__init__", init_records, "images"_a, "annotations"_a.none(), "is_canonical"_a, "labels"_a.none(),
           "name"_a, "has_label_maps"_a, "label_colors"_a)
      .def("record", record_at)
      .def("image", image_at)
      .def("annotations", annotations_at)
      .def("image_id",
           [](const Records& self, size_t row) { return self.decode(self.source().image_id(row)); })
      .def("set_group_size", [](Records& self, uint32_t count) { self.dataset.views.count = count; })
      .def("set_references", set_references)
      .def("validate_for_pipeline", validate_for_pipeline, "wanted"_a, "skips_bad_records"_a, "skips_empty"_a,
           "repeat_threshold"_a, "threads"_a)
      .def("validate_for_check", validate_for_check, "wanted"_a, "sizes"_a, "kept_per_kind"_a, "threads"_a);
}

}  // namespace onecopy::bindings
