#include <nanobind/stl/array.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/variant.h>
#include <nanobind/stl/vector.h>

#include "bindings/arrays.h"
#include "bindings/pipeline/held_engine.h"
#include "bindings/storage.h"
#include "bindings/store/table.h"
#include "engine/point_job.h"

namespace onecopy::bindings {
namespace {

using namespace nb::literals;

// Python holds it through a plain struct, so that threads never own a Python object.
struct HeldPointRecipe {
  std::shared_ptr<const points::Recipe> recipe;
};

void init_layout(points::Layout* self, size_t width, std::vector<int> features) {
  const auto is_outside = [&](int column) { return column < points::kAgeColumn || column >= int(width); };
  if (width < 3 || 3 + features.size() > points::kMaxColumns || std::ranges::any_of(features, is_outside))
    throw nb::value_error("these columns do not fit the files");
  new (self) points::Layout{width, std::move(features)};
}

void init_paste(points::Paste* self, const Table& objects, const Table& frames,
                const std::vector<std::tuple<int64_t, int, size_t, size_t>>& quotas, double rate,
                points::Layout layout, bool follows_ground) {
  std::vector<points::Quota> listed;
  for (const auto& [label, wanted, first_row, count] : quotas) {
    if (count == 0 || first_row + count > objects.size() || !(rate >= 0))
      throw nb::value_error("the database cannot meet this quota");
    listed.push_back({label, wanted, first_row, count});
  }
  new (self) points::Paste{std::make_shared<points::ObjectDatabase>(objects.decoder()->store(), listed, rate,
                                                                    *frames.decoder()->store()),
                           std::move(layout), follows_ground};
}

void init_point_recipe(HeldPointRecipe* self, const Table& frames, const HeldStorage& storage,
                       points::Layout layout, std::optional<points::Sweeps> sweeps,
                       std::vector<points::Step> steps, std::optional<points::Range> range, bool shuffles,
                       std::optional<int> replacements, uint64_t seed) {
  const auto differs = [&](const points::Layout& other) {
    return other.features.size() != layout.features.size();
  };
  const auto pastes_others = [&](const points::Step& step) {
    const auto* paste = std::get_if<points::Paste>(&step);
    return paste != nullptr && differs(paste->layout);
  };
  if ((sweeps && differs(sweeps->layout)) || std::ranges::any_of(steps, pastes_others))
    throw nb::value_error("the points differ in their number of columns");
  new (self) HeldPointRecipe{std::make_shared<const points::Recipe>(
      points::Recipe{frames.decoder()->store(), storage.storage, std::move(layout), std::move(sweeps),
                     std::move(steps), range, shuffles, replacements, seed})};
}

void bind_point_steps(nb::module_& module) {
  using Triple = std::array<double, 3>;
  using pipeline::Interval;
  module.attr("AGE_COLUMN") = points::kAgeColumn;
  module.attr("MAX_POINT_COLUMNS") = points::kMaxColumns;
  nb::class_<points::Layout>(module, "PointLayout").def("__init__", init_layout);
  nb::class_<points::Sweeps>(module, "Sweeps").def(nb::init<points::Layout, size_t, bool, bool, bool>());
  nb::class_<points::Paste>(module, "Paste").def("__init__", init_paste);
  nb::class_<points::ObjectNoise>(module, "ObjectNoise").def(nb::init<Triple, Interval, size_t>());
  nb::class_<points::GlobalMove>(module, "GlobalMove").def(nb::init<Interval, Interval, bool, Triple>());
  nb::class_<points::Mirror>(module, "Mirror").def(nb::init<double, double>());
  nb::class_<points::BoxFilter>(module, "BoxFilter").def(nb::init<points::Range>());
  nb::class_<points::LabelFilter>(module, "LabelFilter").def(nb::init<int64_t>());
}

// Returns the very tensor that torch allocated if the points are pinned, and otherwise an array of bytes.
nb::object block_of(const pipeline::PointSample& sample, size_t columns) {
  if (const nb::handle tensor = tensor_of(sample.points)) return nb::borrow(tensor);
  if (!sample.points) return array_of<uint8_t>(std::vector<uint8_t>(), {0});
  return array_over(sample.points.get(), {sample.point_count * columns * sizeof(float)}, sample.points);
}

nb::tuple fields_of(const pipeline::PointSample& sample, size_t columns, size_t box_columns) {
  const size_t count = sample.instances.size();
  std::vector<float> boxes(count * box_columns);
  std::vector<int64_t> labels;
  for (const auto& [box, label] : sample.instances) {
    std::memcpy(&boxes[labels.size() * box_columns], &box, box_columns * sizeof(float));
    labels.push_back(label);
  }
  const points::GlobalDraws& draws = sample.draws;
  const points::Turn turn = points::Turn::by(float(draws.angle));
  return nb::make_tuple(
      sample.place, to_bytes(as_bytes(sample.note)), block_of(sample, columns), sample.point_count,
      array_of<float>(std::move(boxes), {count, box_columns}), array_of<int64_t>(std::move(labels), {count}),
      array_of<float>(std::vector{turn.cos, turn.sin, 0.0F, -turn.sin, turn.cos, 0.0F, 0.0F, 0.0F, 1.0F},
                      {3, 3}),
      draws.angle, draws.scale, draws.shift, draws.mirrors_y, draws.mirrors_x);
}

nb::tuple take_points(const HeldPointRecipe& held, HeldEngine& from, bool has_velocities) {
  const auto [job, starved_seconds] = from.take();
  const pipeline::FinishedPoints& batch = dynamic_cast<pipeline::PointJob&>(*job).result;
  nb::list samples;
  for (const auto& sample : batch.samples)
    samples.append(fields_of(sample, held.recipe->columns(), has_velocities ? 9 : 7));
  nb::list failures;
  for (const Error& error : batch.failures) failures.append(to_exception(error));
  return nb::make_tuple(samples, failures, starved_seconds, batch.seconds);
}

}  // namespace

void bind_points(nb::module_& module) {
  bind_point_steps(module);
  nb::class_<HeldPointRecipe>(module, "PointRecipe")
      .def("__init__", init_point_recipe, "frames"_a, "storage"_a, "layout"_a, "sweeps"_a.none(), "steps"_a,
           "point_range"_a.none(), "shuffles"_a, "replacements"_a.none(), "seed"_a)
      .def("with_scripts",
           [](const HeldPointRecipe& self, std::vector<std::vector<double>> scripts) {
             points::Recipe copy = *self.recipe;
             copy.scripts = std::move(scripts);
             return HeldPointRecipe{std::make_shared<const points::Recipe>(std::move(copy))};
           })
      .def(
          "submit",
          [](const HeldPointRecipe& self, HeldEngine& engine, uint64_t epoch, const nb::bytes& keys,
             std::optional<int> device, bool continues) {
            engine.submit(std::make_unique<pipeline::PointJob>(self.recipe, epoch, keys_in(keys),
                                                               engine.memory(device, false)),
                          continues);
          },
          "engine"_a, "epoch"_a, "keys"_a, "device"_a.none(), "continues"_a)
      .def("take", take_points);
}

}  // namespace onecopy::bindings
