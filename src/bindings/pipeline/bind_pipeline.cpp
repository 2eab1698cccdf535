#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/pipeline/batches.h"
#include "bindings/pipeline/held_engine.h"
#include "bindings/pipeline/records.h"
#include "bindings/pipeline/sizes.h"
#include "bindings/pipeline/torch_memory.h"
#include "bindings/storage.h"
#include "engine/image_job.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;
using namespace pipeline;
using image::Size;

// Python holds it through a plain struct, so that threads never own a Python object.
struct HeldRecipe {
  [[nodiscard]] const WantedLabels& wanted() const { return recipe->conventions.wanted; }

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

struct HeldGpu {
  HeldGpu(const std::string& driver, const std::string& nvrtc, const std::optional<std::string>& nvjpeg,
          int device, cuda::StreamHandle stream) {
    const WithoutGil released;
    backend = std::make_shared<cuda::Backend>(cuda::Libraries{driver, nvrtc}, nvjpeg, device, stream,
                                              on_gpu_by_torch(device));
  }

  std::shared_ptr<cuda::Backend> backend;
};

nb::dict counts_of(const HeldGpu& gpu) {
  const cuda::Backend::Counts counts = gpu.backend->counts();
  nb::dict named;
  named["batches"] = counts.batches;
  named["out_of_memory"] = counts.out_of_memory;
  named["decoded"] = counts.decoded;
  named["checked"] = counts.checked;
  named["bytes"] = counts.bytes;
  return named;
}

void bind_gpu(nb::module_& module) {
  nb::class_<HeldGpu>(module, "Gpu")
      .def(nb::init<const std::string&, const std::string&, const std::optional<std::string>&, int,
                    cuda::StreamHandle>(),
           "driver"_a, "nvrtc"_a, "nvjpeg"_a.none(), "device"_a, "stream"_a)
      .def_prop_ro("problem", [](const HeldGpu& self) { return to_text(self.backend->problem()); })
      .def_prop_ro("decoding_problem",
                   [](const HeldGpu& self) { return to_text(self.backend->decoding_problem()); })
      .def_prop_ro("counts", counts_of);
}

void submit(HeldEngine& self, const HeldRecipe& held, const Extras& extras, uint64_t epoch, size_t start,
            const nb::bytes& key_bytes, size_t batch_start, size_t batch_size, std::optional<int> device,
            bool pins_masks, bool continues, bool keeps_draws, const HeldGpu* gpu) {
  const auto keys = keys_in(key_bytes);
  if (batch_size == 0 || batch_start + batch_size > keys.size())
    throw nb::index_error("the batch is not among the keys");
  if (gpu != nullptr && (!self.gpu || self.gpu->backend != gpu->backend))
    self.gpu = std::make_shared<cuda::Client>(gpu->backend);
  self.submit(std::make_unique<ImageJob>(
                  held.recipe, extras, Positions{epoch, start, keys, batch_start, batch_size}, self.window,
                  self.memory(device, pins_masks), keeps_draws, gpu != nullptr ? self.gpu : nullptr),
              continues);
}

bool wait_for_batch(HeldEngine& self, double seconds) {
  // Letting go of the GIL can cost milliseconds, so a batch that is ready keeps it.
  if (self.engine->wait({})) return true;
  self.had_to_wait = true;
  const WithoutGil released;
  return self.engine->wait(
      std::chrono::ceil<std::chrono::microseconds>(std::chrono::duration<double>(seconds)));
}

void take_batch(HeldBatch* taken, HeldEngine& from) {
  const auto [job, starved_seconds] = from.take();
  auto& images = dynamic_cast<ImageJob&>(*job);
  const bool had_to_wait = std::exchange(from.had_to_wait, false);
  if (images.gpu()) images.gpu()->backend->note_taken(had_to_wait);
  FinishedBatch& batch = images.result;
  batch.totals.seconds.read = starved_seconds;
  new (taken) HeldBatch(std::move(batch));
}

void cancel(HeldEngine& self) {
  self.engine->cancel(std::exchange(self.window, std::make_shared<Window>()));
  self.pending = 0;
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
           "is_ragged"_a)
      .def("with_scripts",
           [](const HeldRecipe& self, std::vector<std::vector<double>> scripts) {
             Recipe copy = *self.recipe;
             copy.scripts = std::move(scripts);
             return HeldRecipe{std::make_shared<const Recipe>(std::move(copy))};
           })
      .def_prop_ro("masks", [](const HeldRecipe& self) { return self.wanted().masks; })
      .def_prop_ro("keypoint_count", [](const HeldRecipe& self) { return self.wanted().keypoint_count; })
      .def_prop_ro("has_crowds", [](const HeldRecipe& self) { return self.wanted().crowds; })
      .def_prop_ro("has_oriented_boxes", [](const HeldRecipe& self) { return self.wanted().oriented_boxes; })
      .def_prop_ro("has_label_maps", [](const HeldRecipe& self) { return self.recipe->has_label_maps(); });
  nb::enum_<Extras::RelativeTo>(module, "RelativeTo")
      .value("NOTHING", Extras::RelativeTo::kNothing)
      .value("IMAGE", Extras::RelativeTo::kImage)
      .value("PADDED", Extras::RelativeTo::kPadded);
  nb::class_<Extras>(module, "Extras")
      .def(nb::init<Extras::RelativeTo, bool, bool, size_t>(), "relative_to"_a, "class_maps"_a,
           "collates_maps"_a, "class_count"_a);
  module.attr("WINDOW_LENGTH") = Window::kLength;
  nb::class_<HeldEngine>(module, "Engine")
      .def(nb::init<int, int, size_t, size_t, size_t, size_t>(), "threads"_a, "max_readers"_a,
           "read_ahead_bytes"_a, "max_quick_file_bytes"_a, "max_file_bytes"_a, "render_ahead_bytes"_a)
      .def("submit", submit, "recipe"_a, "extras"_a, "epoch"_a, "start"_a, "keys"_a, "batch_start"_a,
           "batch_size"_a, "device"_a.none(), "pins_masks"_a, "continues"_a, "keeps_draws"_a,
           "gpu"_a.none() = nb::none())
      .def("wait", wait_for_batch)
      .def("cancel", cancel)
      .def_ro("pending", &HeldEngine::pending)
      .def_ro("taken", &HeldEngine::taken);
  bind_finished_batch(module).def("__init__", take_batch);
}

}  // namespace

void bind_pipeline(nb::module_& module) {
  bind_sampling(module);
  bind_gpu(module);
  bind_engine(module);
}

}  // namespace onecopy::bindings
