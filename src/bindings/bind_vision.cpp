#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/shared_ptr.h>
#include <nanobind/stl/unique_ptr.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/table.h"
#include "image/decode.h"
#include "image/resize.h"
#include "pipeline/epoch.h"
#include "pipeline/order.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;
using namespace pipeline;

// A COCO file's records, for Python and for the threads.
struct Coco {
  Coco(const Table& images, std::optional<uint32_t> annotations, std::optional<uint32_t> categories,
       std::vector<uint32_t> labels, const nb::bytes& name)
      : decoder(images.decoder()),
        source(std::make_shared<CocoSource>(
            decoder->store(), CocoSource::Tables{uint32_t(images.number()), annotations, categories},
            std::move(labels), to_string(name))) {}

  [[nodiscard]] nb::object decode(const store::Value& value) const {
    store::Cursor cursor = value.cursor();
    return decoder->decode(cursor);
  }

  [[nodiscard]] nb::object record(int64_t row) const {
    if (row < 0) row += int64_t(source->size());
    if (row < 0 || row >= int64_t(source->size())) throw nb::index_error("image index out of range");
    std::vector<store::Cursor> found = source->annotation_records(source->image_id(row));
    nb::object image = decode(source->image_record(row));
    const nb::object annotations = own(PyList_New(Py_ssize_t(found.size())));
    for (size_t i = 0; i < found.size(); ++i)
      PyList_SET_ITEM(annotations.ptr(), i, decoder->decode(found[i]).release().ptr());
    image[annotations_key] = annotations;
    return image;
  }

  std::shared_ptr<Decoder> decoder;
  std::shared_ptr<const CocoSource> source;
  nb::str annotations_key{"annotations"};
};

nb::dict to_python(Batch batch) {
  const size_t count = batch.samples.size();
  std::vector<int64_t> sizes;
  nb::list rows;
  nb::list boxes;
  nb::list labels;
  size_t empty_boxes = 0;
  for (Sample& sample : batch.samples) {
    const size_t instances = sample.labels.size();
    sizes.insert(sizes.end(), {sample.geometry.size.height, sample.geometry.size.width});
    rows.append(sample.row);
    boxes.append(array_of<float>(std::move(sample.boxes), {instances, 4}));
    labels.append(array_of<int64_t>(std::move(sample.labels), {instances}));
    empty_boxes += sample.empty_boxes;
  }
  nb::list failures;
  for (const Sample& sample : batch.failed) {
    if (sample.error) failures.append(nb::make_tuple(sample.row, to_exception(*sample.error)));
  }
  nb::dict result;
  result["rows"] = rows;
  result["failures"] = failures;
  result["boxes"] = boxes;
  result["labels"] = labels;
  result["empty_boxes"] = empty_boxes;
  result["sizes"] = array_of<int64_t>(std::move(sizes), {count, 2});
  if (count != 0) {
    const auto [width, height] = batch.padded;
    result["images"] =
        array_over(batch.pixels->data(), {count, 3, size_t(height), size_t(width)}, batch.pixels);
  }
  return result;
}

nb::object next_batch(Epoch& epoch) {
  while (!epoch.is_finished()) {
    std::optional<Batch> batch;
    {
      const nb::gil_scoped_release release;
      batch = epoch.next(std::chrono::milliseconds(50));
    }
    if (batch) return to_python(std::move(*batch));
    check(PyErr_CheckSignals());
  }
  return nb::none();
}

void bind_source(nb::module_& module) {
  nb::class_<Survey>(module, "Survey")
      .def_ro("orphans", &Survey::orphans)
      .def_ro("first_orphan", &Survey::first_orphan);
  nb::class_<Coco>(module, "Coco")
      .def(nb::init<const Table&, std::optional<uint32_t>, std::optional<uint32_t>, std::vector<uint32_t>,
                    const nb::bytes&>(),
           "images"_a, "annotations"_a.none(), "categories"_a.none(), "labels"_a, "name"_a)
      .def("record", &Coco::record)
      .def("image_id", [](const Coco& coco, size_t row) { return coco.decode(coco.source->image_id(row)); })
      .def(
          "survey", [](const Coco& coco) { return coco.source->survey(); },
          nb::call_guard<nb::gil_scoped_release>());
}

void bind_sampling(nb::module_& module) {
  nb::class_<Sampling>(module, "Sampling")
      .def(nb::init<size_t, bool, bool, uint64_t, size_t, size_t>(), "batch_size"_a, "shuffle"_a,
           "drop_last"_a, "seed"_a, "rank"_a, "world_size"_a)
      .def("samples_per_rank",
           [](const Sampling& sampling, size_t count) { return samples_per_rank(count, sampling); })
      .def("order", [](const Sampling& sampling, const Survey& survey, uint64_t epoch, bool grouped) {
        const size_t count = survey.is_portrait.size();
        auto order = epoch_order(count, sampling, epoch, grouped ? survey.is_portrait : std::vector<bool>());
        const size_t size = order.size();
        return array_of<uint32_t>(std::move(order), {size});
      });
}

void bind_epoch(nb::module_& module) {
  nb::class_<ResizeShortestEdge>(module, "ResizeShortestEdge")
      .def(nb::init<std::vector<int>, std::optional<int>>(), "sizes"_a, "max_size"_a.none());
  nb::class_<RandomFlip>(module, "RandomFlip").def(nb::init<double>());
  nb::class_<Recipe>(module, "Recipe")
      .def("__init__", [](Recipe* recipe, const Coco& coco, const nb::bytes& folder, bool apply_exif,
                          std::vector<Transform> transforms, uint64_t seed, int64_t first_label) {
        new (recipe)
            Recipe{coco.source, to_string(folder), apply_exif, std::move(transforms), seed, first_label};
      });
  // Python holds the pool through this, so that threads never own a Python object.
  struct Pool {
    explicit Pool(size_t max_idle) : slabs(std::make_shared<SlabPool>(max_idle)) {}
    std::shared_ptr<SlabPool> slabs;
  };
  nb::class_<Pool>(module, "SlabPool").def(nb::init<size_t>());
  nb::class_<Epoch>(module, "Epoch")
      .def(
          "__init__",
          [](Epoch* self, const Recipe& recipe, uint64_t epoch,
             const nb::ndarray<const uint32_t, nb::ndim<1>, nb::c_contig>& order, size_t batch_size,
             size_t depth, int threads, const Pool& pool) {
            std::vector<uint32_t> rows(order.data(), order.data() + order.size());
            new (self) Epoch({recipe, epoch, std::move(rows), batch_size, depth, threads, pool.slabs});
          },
          "recipe"_a, "epoch"_a, "order"_a, "batch_size"_a, "depth"_a, "threads"_a, "pool"_a)
      .def("next", next_batch);
}

}  // namespace

void bind_vision(nb::module_& module) {
  bind_source(module);
  bind_sampling(module);
  bind_epoch(module);
  module.attr("MAX_SIDE") = image::kMaxSide;
  module.def("simd_level", image::simd_level);
  // The floor that benchmarks compare the pipeline with.
  module.def("decode_and_discard", [](const nb::bytes& file) {
    static thread_local image::Image pixels;
    image::decode(as_bytes({file.c_str(), file.size()}), pixels);
  });
}

}  // namespace onecopy::bindings
