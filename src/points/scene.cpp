#include "points/scene.h"

#include <numbers>
#include <numeric>

#include "os/error.h"

namespace onecopy::points {
namespace {

constexpr auto kHalfTurn = std::numbers::pi_v<float>;

std::array<double, 3> normals(const std::array<double, 3>& deviations, pipeline::Random& random) {
  std::array<double, 3> drawn{};
  for (size_t axis = 0; axis < 3; ++axis) drawn[axis] = deviations[axis] * random.normal();
  return drawn;
}

}  // namespace

Scene::Scene(const Recipe& recipe, uint64_t epoch, uint64_t key)
    : random{recipe.seed, epoch, key}, row(uint32_t(key)) {
  if (!recipe.scripts.empty()) random.follow(recipe.scripts.at(key >> 32));
  for (int left = recipe.replacements.value_or(0); left >= 0; --left) {
    FrameRecord frame(*recipe.frames, row);
    if (!recipe.replacements || !frame.instances.empty()) {
      start(recipe, frame);
      for (const Step& step : recipe.steps) std::visit([&](const auto& each) { apply(each, frame); }, step);
      if (!recipe.replacements || !instances.empty()) return;
    }
    row = random.below(recipe.frames->row_count(store::kRootTable));
  }
  fail(Fault::kBadInput, "no frame that was drawn has a box");
}

void Scene::start(const Recipe& recipe, FrameRecord& frame) {
  note = std::move(frame.note);
  instances = std::move(frame.instances);
  files = {frame.path};
  scans = {{0, &recipe.layout}};
  pasted.clear();
  moves.clear();
  affine = {{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}, {}}};
  if (recipe.sweeps) add_sweeps(recipe, *recipe.sweeps, frame);
}

void Scene::add_sweeps(const Recipe& recipe, const Sweeps& sweeps, const FrameRecord& frame) {
  if (!frame.sweeps) {
    if (sweeps.pads) scans.resize(1 + sweeps.count, {0, &recipe.layout, std::nullopt, sweeps.drops_near});
    return;
  }
  const size_t listed = frame.sweeps->size();
  std::vector<size_t> chosen(std::min(listed, sweeps.count));
  std::iota(chosen.begin(), chosen.end(), 0);
  if (listed > sweeps.count && !sweeps.takes_first) chosen = distinct_below(listed, sweeps.count, random);
  for (const size_t number : chosen) {
    const SweepRecord& sweep = (*frame.sweeps)[number];
    scans.push_back({files.size(), &sweeps.layout, sweep, sweeps.drops_near});
    files.push_back(sweep.path);
  }
}

void Scene::apply(const Paste& paste, const FrameRecord& frame) {
  if (paste.follows_ground && !frame.plane) fail(Fault::kBadInput, frame.path, " has no ground plane");
  for (const ObjectRecord& object : paste.database->objects_for(instances, random)) {
    Box& box = instances.emplace_back(object.instance).box;
    if (paste.follows_ground && frame.plane) {
      const auto [x, y, z, offset] = *frame.plane;
      box.z = float(box.z - (x * box.x + y * box.y + z * box.z + offset));
    }
    pasted.push_back({box, &paste.layout, object.points()});
  }
}

void Scene::apply(const ObjectNoise& noise, const FrameRecord&) {
  constexpr size_t kDrawsOfATry = 4;
  std::vector<Footprint> footprints;
  footprints.reserve(instances.size());
  for (const Instance& instance : instances) footprints.emplace_back(instance.box);
  for (size_t i = 0; i < instances.size(); ++i) {
    ObjectMove& move = moves.emplace_back(ObjectMove{instances[i].box});
    pipeline::Random own = random.part(noise.tries * kDrawsOfATry);
    for (size_t tried = 0; tried < noise.tries; ++tried) {
      const auto [x, y, z] = normals(noise.deviations, own);
      const double angle = own.uniform(noise.angle);
      Box box = move.box;
      box.x = float(box.x + x);
      box.y = float(box.y + y);
      box.z = float(box.z + z);
      box.yaw = float(box.yaw + angle);
      const Footprint moved(box);
      const auto is_hit = [&](const Footprint& other) {
        return &other != &footprints[i] && moved.collides_with(other);
      };
      if (std::ranges::any_of(footprints, is_hit)) continue;
      footprints[i] = moved;
      instances[i].box = box;
      move.turn = Turn::by(angle);
      move.shift = {float(x), float(y), float(z)};
      break;
    }
  }
}

void Scene::apply(const GlobalMove& move, const FrameRecord&) {
  draws.angle = random.uniform(move.angle);
  draws.scale = move.draws_scale ? random.uniform(move.scale) : move.scale[0];
  draws.shift = normals(move.deviations, random);
  const auto angle = float(draws.angle);
  const auto scale = float(draws.scale);
  const Turn turn = Turn::by(angle);
  for (auto& [x, y, z] : affine) {
    const double turned_x = x * turn.cos - y * turn.sin;
    y = (x * turn.sin + y * turn.cos) * scale;
    x = turned_x * scale;
    z *= scale;
  }
  for (size_t axis = 0; axis < 3; ++axis) affine[3][axis] += draws.shift[axis];
  for (Instance& instance : instances) {
    const Box& box = instance.box;
    const auto [x, y] = turn(box.x, box.y);
    const auto [x_velocity, y_velocity] = turn(box.x_velocity, box.y_velocity);
    instance.box = {x * scale + float(draws.shift[0]),
                    y * scale + float(draws.shift[1]),
                    box.z * scale + float(draws.shift[2]),
                    box.length * scale,
                    box.width * scale,
                    box.height * scale,
                    box.yaw + angle,
                    x_velocity * scale,
                    y_velocity * scale};
  }
}

void Scene::apply(const Mirror& mirror, const FrameRecord&) {
  draws.mirrors_y = random.unit() < mirror.y_chance;
  draws.mirrors_x = random.unit() < mirror.x_chance;
  const float x_sign = draws.mirrors_x ? -1 : 1;
  const float y_sign = draws.mirrors_y ? -1 : 1;
  for (auto& each : affine) each = {each[0] * x_sign, each[1] * y_sign, each[2]};
  for (auto& [box, label] : instances) {
    box.x *= x_sign;
    box.y *= y_sign;
    box.x_velocity *= x_sign;
    box.y_velocity *= y_sign;
    box.yaw = draws.mirrors_x ? kHalfTurn - box.yaw * y_sign : box.yaw * y_sign;
  }
}

void Scene::apply(const BoxFilter& filter, const FrameRecord&) {
  const Range& range = filter.range;
  std::erase_if(instances, [&](const Instance& each) {
    return !(each.box.x > range[0] && each.box.y > range[1] && each.box.x < range[3] &&
             each.box.y < range[4]);
  });
  for (auto& [box, label] : instances)
    box.yaw -= std::floor(box.yaw / (2 * kHalfTurn) + 0.5F) * (2 * kHalfTurn);
}

void Scene::apply(const LabelFilter& filter, const FrameRecord&) {
  std::erase_if(instances,
                [&](const Instance& each) { return each.label < 0 || each.label >= filter.count; });
}

}  // namespace onecopy::points
