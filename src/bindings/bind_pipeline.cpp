#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/batches.h"
#include "bindings/gil.h"
#include "bindings/table.h"
#include "pipeline/engine.h"
#include "pipeline/survey.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;
using namespace pipeline;
using image::Size;

// Python holds these two through plain structs, so that threads never own a Python object.
struct Pool {
  explicit Pool(size_t max_idle) : slabs(std::make_shared<SlabPool>(max_idle)) {}
  std::shared_ptr<SlabPool> slabs;
};

struct HeldRecipe {
  std::shared_ptr<const Recipe> recipe;
};

Source::Labels labels_of(const std::optional<nb::dict>& by_spelling) {
  if (!by_spelling) return std::nullopt;
  Source::Labels::value_type labels;
  for (const auto [id, label] : *by_spelling)
    labels[to_string(nb::cast<nb::bytes>(id))] = nb::cast<uint32_t>(label);
  return labels;
}

// A dataset's records, for Python and for the threads.
struct Records {
  Records(const Table& images, std::optional<uint32_t> annotations, bool is_nested,
          const std::optional<nb::dict>& labels, const nb::bytes& name, const nb::bytes& folder,
          bool apply_exif)
      : decoder(images.decoder()),
        dataset{std::make_shared<Source>(decoder->store(),
                                         Source::Tables{uint32_t(images.number()), annotations, is_nested},
                                         labels_of(labels), to_string(name)),
                {},
                to_string(folder),
                apply_exif} {}

  [[nodiscard]] nb::object decode(const store::Value& value) const {
    store::Cursor cursor = value.cursor();
    return decoder->decode(cursor);
  }

  [[nodiscard]] nb::object record(int64_t row) const {
    const Source& source = *dataset.source;
    if (row < 0) row += int64_t(source.size());
    if (row < 0 || row >= int64_t(source.size())) throw nb::index_error("image index out of range");
    if (source.tables().is_nested) return decode(source.image_record(row));
    std::vector<store::Cursor> found = source.annotation_records(source.image_id(row));
    nb::object image = decode(source.image_record(row));
    const nb::object annotations = own(PyList_New(Py_ssize_t(found.size())));
    for (size_t i = 0; i < found.size(); ++i)
      PyList_SET_ITEM(annotations.ptr(), i, decoder->decode(found[i]).release().ptr());
    image[annotations_key] = annotations;
    return image;
  }

  void set_references(uint32_t count, int before, int after, bool is_bilateral, bool leaves_key_out) {
    const Source& source = *dataset.source;
    dataset.views = {count + 1, Views::References{before, after, is_bilateral, leaves_key_out},
                     std::make_shared<RecordsById>(source.store(), source.tables().images, "video_id")};
  }

  std::shared_ptr<Decoder> decoder;
  Dataset dataset;
  nb::str annotations_key{"annotations"};
};

void bind_source(nb::module_& module) {
  nb::class_<WantedLabels>(module, "WantedLabels")
      .def("__init__", [](WantedLabels* self, int64_t first_label, bool crowds, int masks,
                          std::vector<std::vector<uint32_t>> mirrors, double keypoint_shift) {
        size_t count = 0;
        for (const auto& mirror : mirrors) count = std::max(count, mirror.size());
        new (self)
            WantedLabels{first_label, crowds, MaskForm(masks), count, std::move(mirrors), keypoint_shift};
      });
  nb::class_<Survey>(module, "Survey")
      .def("__len__", [](const Survey& survey) { return survey.samples.rows.size(); })
      .def_prop_ro("repeats", [](const Survey& survey) { return survey.samples.repeats; })
      .def_ro("orphans", &Survey::orphans)
      .def_ro("first_orphan", &Survey::first_orphan);
  nb::class_<Records>(module, "Records")
      .def(nb::init<const Table&, std::optional<uint32_t>, bool, const std::optional<nb::dict>&,
                    const nb::bytes&, const nb::bytes&, bool>(),
           "images"_a, "annotations"_a.none(), "is_nested"_a, "labels"_a.none(), "name"_a, "folder"_a,
           "apply_exif"_a)
      .def("record", &Records::record)
      .def("image_id", [](const Records& records,
                          size_t row) { return records.decode(records.dataset.source->image_id(row)); })
      .def("set_group_size", [](Records& records, uint32_t count) { records.dataset.views.count = count; })
      .def("set_references", &Records::set_references)
      .def(
          "survey",
          [](const Records& records, const WantedLabels& wanted, bool skips_empty, double repeat_threshold) {
            return survey(*records.dataset.source, records.dataset.views, wanted, skips_empty,
                          repeat_threshold);
          },
          nb::call_guard<WithoutGil>());
}

void bind_sampling(nb::module_& module) {
  nb::class_<Sampling> sampling(module, "Sampling");
  nb::enum_<Sampling::Remainder>(module, "Remainder")
      .value("REPEAT", Sampling::kRepeat)
      .value("DROP", Sampling::kDrop)
      .value("KEEP", Sampling::kKeep)
      .value("FILL_BATCHES", Sampling::kFillBatches);
  sampling.def(nb::init<size_t, bool, bool, Sampling::Remainder, uint64_t, size_t, size_t>())
      .def("count", [](const Sampling& self, const Survey& survey,
                       uint64_t epoch) { return self.count(survey.samples, epoch); })
      .def("order", [](const Sampling& self, const Survey& survey, uint64_t epoch) {
        auto order = self.order(survey.samples, epoch);
        const size_t size = order.size();
        return array_of<Key>(std::move(order), {size});
      });
}

void bind_transforms(nb::module_& module) {
  nb::class_<Size>(module, "Size").def(nb::init<int, int>(), "width"_a, "height"_a);
  nb::class_<SizeRange>(module, "SizeRange").def(nb::init<Size, Size>());
  nb::class_<Resize>(module, "Resize").def(nb::init<SizeRange, bool>());
  nb::class_<ResizeShortestEdge>(module, "ResizeShortestEdge")
      .def(nb::init<std::vector<int>, std::optional<int>, bool>(), "sizes"_a, "max_size"_a.none(),
           "rounds_down"_a);
  nb::class_<RandomFlip>(module, "RandomFlip").def(nb::init<double>());
  nb::class_<RandomCrop>(module, "RandomCrop").def(nb::init<SizeRange>());
  nb::class_<CenterCrop>(module, "CenterCrop").def(nb::init<Size>());
  nb::class_<LargeScaleJitter>(module, "LargeScaleJitter").def(nb::init<Size, Interval>());
  nb::class_<RandomResizedCrop>(module, "RandomResizedCrop").def(nb::init<Size, Interval, Interval>());
  nb::class_<RandomIouCrop>(module, "RandomIouCrop").def(nb::init<std::vector<double>, double>());
  nb::class_<RandomExpand>(module, "RandomExpand").def(nb::init<Interval, double>());
  nb::class_<PhotometricDistortion>(module, "PhotometricDistortion")
      .def(nb::init<double, Interval, Interval, double, bool>());
}

nb::dict next_batch(Engine& engine, bool with_draws) {
  while (true) {
    std::optional<Batch> batch;
    {
      const WithoutGil released;
      batch = engine.next(std::chrono::milliseconds(50));
    }
    if (batch) return to_python(*batch, with_draws);
    check(PyErr_CheckSignals());
  }
}

void bind_engine(nb::module_& module) {
  using Triple = std::array<float, 3>;
  nb::class_<image::Format>(module, "Format")
      .def("__init__",
           [](image::Format* self, int depth, bool channels_last, bool bgr, Triple mean, Triple factor) {
             new (self) image::Format{image::Depth(depth), channels_last, bgr, mean, factor};
           });
  nb::class_<HeldRecipe>(module, "Recipe")
      .def("__init__", [](HeldRecipe* self, const Records& records, const WantedLabels& wanted,
                          std::vector<Transform> transforms, bool is_opencv, const image::Format& format,
                          image::Rgb fill, int pad_multiple, uint64_t seed) {
        new (self) HeldRecipe{std::make_shared<const Recipe>(
            Recipe{records.dataset, wanted, std::move(transforms),
                   is_opencv ? image::Interpolation::kOpenCv : image::Interpolation::kPillow, format, fill,
                   pad_multiple, seed})};
      });
  nb::class_<Pool>(module, "SlabPool").def(nb::init<size_t>());
  nb::class_<Engine>(module, "Engine")
      .def("__init__", [](Engine* self, int threads, int max_readers, size_t depth,
                          const Pool& pool) { new (self) Engine({threads, max_readers, depth}, pool.slabs); })
      .def("submit",
           [](Engine& engine, const HeldRecipe& held, uint64_t epoch,
              const nb::ndarray<const Key, nb::ndim<1>, nb::c_contig>& keys) {
             engine.submit({held.recipe, epoch, {keys.data(), keys.size()}});
           })
      .def("next", next_batch);
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  bind_source(module);
  bind_sampling(module);
  bind_transforms(module);
  bind_engine(module);
}

}  // namespace onecopy::bindings
