#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/pipeline/batches.h"
#include "bindings/pipeline/records.h"
#include "bindings/pipeline/sizes.h"
#include "bindings/python_calls.h"
#include "bindings/storage.h"
#include "engine/engine.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;
using namespace pipeline;
using image::Size;

// python/onecopy/vision/_pinned.py owns the memory, until it is told to free it.
SlabPool::Pinned pinned_for(int gpu) {
  const auto call = [](const char* name, auto... numbers) {
    return call_python(python_function("onecopy.vision._pinned", name), nb::int_(numbers)...);
  };
  return [=](size_t size) -> std::shared_ptr<uint8_t> {
    void* address = nullptr;
    run_with_gil(Fault::kSystem, [&] { address = PyLong_AsVoidPtr(call("allocate", size, gpu).ptr()); });
    if (address == nullptr) return nullptr;
    return {static_cast<uint8_t*>(address), [call, home = HomeProcess()](uint8_t* memory) {
              try {
                if (home.is_current())
                  run_with_gil(Fault::kSystem, [&] { call("free", reinterpret_cast<uintptr_t>(memory)); });
              } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Python is exiting
              }
            }};
  };
}

// Python holds these two through plain structs, so that threads never own a Python object.
struct Pool {
  Pool(size_t max_idle, std::optional<int> gpu)
      : slabs(std::make_shared<SlabPool>(max_idle, gpu ? pinned_for(*gpu) : nullptr)) {}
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
      .def(nb::init<size_t, bool, bool, Sampling::Remainder, uint64_t, size_t, size_t, bool>(),
           "batch_size"_a, "shuffle"_a, "grouped"_a, "remainder"_a, "seed"_a, "rank"_a, "world_size"_a,
           "sorts_by_aspect"_a)
      .def("count", [](const Sampling& self, const Samples& samples,
                       uint64_t epoch) { return self.count(samples, epoch); })
      .def("order", [](const Sampling& self, const Samples& samples, uint64_t epoch) {
        auto order = self.order(samples, epoch);
        const size_t size = order.size();
        return array_of<Key>(std::move(order), {size});
      });
}

// `labels` has the recipe's label for each of a dataset's own, or is empty.
using GivenPart = std::tuple<const Records*, ImageOrigin, WantedLabels, std::vector<uint32_t>>;

void init_recipe(HeldRecipe* self, const std::vector<GivenPart>& parts, WantedLabels wanted,
                 Transforms transforms, bool mixes, bool reads_masks, bool is_opencv,
                 const image::Format& format, Size pad_multiple, uint64_t seed, bool skips_bad_records,
                 bool packs_masks, bool is_ragged) {
  Recipe recipe{
      {},
      {std::move(wanted), is_opencv ? image::Interpolation::kOpenCv : image::Interpolation::kPillow},
      std::move(transforms),
      mixes,
      format,
      pad_multiple,
      seed,
      skips_bad_records,
      packs_masks,
      is_ragged};
  size_t first_row = 0;
  for (const auto& [records, origin, own_wanted, labels] : parts) {
    recipe.parts.push_back({records->dataset, own_wanted, uint32_t(first_row), labels});
    recipe.parts.back().dataset.origin = origin;
    recipe.parts.back().wanted.reads_masks = reads_masks;
    first_row += records->source().size();
  }
  new (self) HeldRecipe{std::make_shared<const Recipe>(std::move(recipe))};
}

// The threads of one iterator, and the images that its batches share.
struct HeldEngine {
  HeldEngine(int threads, int max_readers, size_t depth, const Pool& pool)
      : engine(std::make_unique<Engine>(Capacity{threads, max_readers, depth}, pool.slabs)) {}
  // A thread may need the GIL to finish its sample.
  ~HeldEngine() {
    const WithoutGil released;
    engine.reset();
  }
  HeldEngine(const HeldEngine&) = delete;
  HeldEngine& operator=(const HeldEngine&) = delete;

  std::unique_ptr<Engine> engine;
  Window window;
};

void submit(HeldEngine& self, const HeldRecipe& held, uint64_t epoch, size_t start,
            const nb::ndarray<const Key, nb::ndim<1>, nb::c_contig>& keys, size_t batch_start,
            size_t batch_size, bool keeps_draws) {
  if (batch_size == 0 || batch_start + batch_size > keys.size())
    throw nb::index_error("the batch is not among the keys");
  self.engine->submit({held.recipe,
                       {epoch, start, {keys.data(), keys.size()}, batch_start, batch_size},
                       self.window,
                       keeps_draws});
}

nb::dict next_batch(HeldEngine& self) {
  while (true) {
    std::optional<Batch> batch;
    {
      const WithoutGil released;
      batch = self.engine->next(std::chrono::milliseconds(50));
    }
    if (batch) return to_python(*batch);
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
  nb::class_<ImageOrigin>(module, "ImageOrigin")
      .def(
          "__init__",
          [](ImageOrigin* self, const HeldStorage& held, bool applies_exif, bool reduces,
             const HeldCacheSet* decoded, const HeldCacheSet* resized, bool takes_only_usual) {
            new (self) ImageOrigin{held.storage,
                                   applies_exif,
                                   reduces,
                                   decoded != nullptr ? decoded->set : nullptr,
                                   resized != nullptr ? resized->set : nullptr,
                                   takes_only_usual};
          },
          "storage"_a, "applies_exif"_a, "reduces"_a, "decoded"_a.none(), "resized"_a.none(),
          "takes_only_usual"_a);
  nb::class_<HeldRecipe>(module, "Recipe")
      .def("__init__", init_recipe, "parts"_a, "wanted"_a, "transforms"_a, "mixes"_a, "reads_masks"_a,
           "is_opencv"_a, "format"_a, "pad_multiple"_a, "seed"_a, "skips_bad_records"_a, "packs_masks"_a,
           "is_ragged"_a);
  nb::class_<Pool>(module, "SlabPool")
      .def(nb::init<size_t, std::optional<int>>(), "max_idle"_a, "gpu"_a.none());
  module.attr("WINDOW_LENGTH") = Window::kLength;
  nb::class_<HeldEngine>(module, "Engine")
      .def(nb::init<int, int, size_t, const Pool&>())
      .def("submit", submit, "recipe"_a, "epoch"_a, "start"_a, "keys"_a, "batch_start"_a, "batch_size"_a,
           "keeps_draws"_a)
      .def("next", next_batch);
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  bind_sampling(module);
  bind_engine(module);
}

}  // namespace onecopy::bindings
