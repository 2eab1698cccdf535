#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/pipeline/batches.h"
#include "bindings/pipeline/records.h"
#include "engine/engine.h"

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

void bind_sampling(nb::module_& module) {
  nb::class_<Sampling> sampling(module, "Sampling");
  nb::enum_<Sampling::Remainder>(module, "Remainder")
      .value("REPEAT", Sampling::kRepeat)
      .value("DROP", Sampling::kDrop)
      .value("KEEP", Sampling::kKeep)
      .value("FILL_BATCHES", Sampling::kFillBatches);
  sampling
      .def(nb::init<size_t, bool, bool, Sampling::Remainder, uint64_t, size_t, size_t>(), "batch_size"_a,
           "shuffle"_a, "grouped"_a, "remainder"_a, "seed"_a, "rank"_a, "world_size"_a)
      .def("count", [](const Sampling& self, const Samples& samples,
                       uint64_t epoch) { return self.count(samples, epoch); })
      .def("order", [](const Sampling& self, const Samples& samples, uint64_t epoch) {
        auto order = self.order(samples, epoch);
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

nb::dict next_batch(Engine& engine, bool with_params) {
  while (true) {
    std::optional<Batch> batch;
    {
      const WithoutGil released;
      batch = engine.next(std::chrono::milliseconds(50));
    }
    if (batch) return to_python(*batch, with_params);
    check(PyErr_CheckSignals());
  }
}

void bind_engine(nb::module_& module) {
  using Triple = std::array<float, 3>;
  nb::class_<image::Format>(module, "Format")
      .def(
          "__init__",
          [](image::Format* self, int depth, bool channels_last, bool bgr, Triple mean, Triple factor) {
            new (self) image::Format{image::Depth(depth), channels_last, bgr, mean, factor};
          },
          "depth"_a, "channels_last"_a, "bgr"_a, "mean"_a, "factor"_a);
  nb::class_<HeldRecipe>(module, "Recipe")
      .def(
          "__init__",
          [](HeldRecipe* self, const Records& records, const WantedLabels& wanted,
             std::vector<Transform> transforms, bool is_opencv, const image::Format& format, image::Rgb fill,
             int pad_multiple, uint64_t seed, bool skips_bad_records) {
            new (self) HeldRecipe{std::make_shared<const Recipe>(
                Recipe{records.dataset, wanted, std::move(transforms),
                       is_opencv ? image::Interpolation::kOpenCv : image::Interpolation::kPillow, format,
                       fill, pad_multiple, seed, skips_bad_records})};
          },
          "records"_a, "wanted"_a, "transforms"_a, "is_opencv"_a, "format"_a, "fill"_a, "pad_multiple"_a,
          "seed"_a, "skips_bad_records"_a);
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
  bind_sampling(module);
  bind_transforms(module);
  bind_engine(module);
}

}  // namespace onecopy::bindings
