#include "points/database.h"

#include <algorithm>
#include <numeric>

#include "transforms/rounding.h"

namespace onecopy::points {
namespace {

constexpr size_t kMostFramesCounted = 2048;

// Returns how many objects the cursor has before it, or at least `most` if it has more.
size_t draw_objects_left(size_t count, std::span<const double> at_most_left, pipeline::Random& random) {
  // A trial sets the framework's cursor to a uniform place.
  if (random.is_scripted()) return count - random.below(count);
  return size_t(std::ranges::upper_bound(at_most_left, random.unit()) - at_most_left.begin()) + 1;
}

}  // namespace

std::vector<size_t> distinct_below(size_t bound, size_t count, pipeline::Random& random) {
  std::vector<size_t> drawn;
  std::vector<size_t> rising;
  while (drawn.size() < count) {
    // It is drawn as a place among the numbers that are left.
    size_t number = random.below(bound - drawn.size());
    auto later = rising.begin();
    for (; later != rising.end() && *later <= number; ++later) ++number;
    rising.insert(later, number);
    drawn.push_back(number);
  }
  return drawn;
}

ObjectDatabase::ObjectDatabase(std::shared_ptr<const store::Store> objects, const std::vector<Quota>& quotas,
                               double rate, const store::Store& frames)
    : objects_(std::move(objects)), rate_(rate) {
  const size_t frame_count = frames.row_count(store::kRootTable);
  std::vector<std::vector<int64_t>> scenes(std::min(frame_count, kMostFramesCounted));
  for (size_t i = 0; i < scenes.size(); ++i)
    scenes[i] = labels_of_frame(frames, i * frame_count / scenes.size());
  for (const Quota& quota : quotas) classes_.push_back({quota, cursor_chances(quota, scenes)});
}

size_t ObjectDatabase::lacking(const Quota& quota, size_t present) const {
  return size_t(std::max<double>(pipeline::half_even(rate_ * (quota.wanted - double(present))), 0));
}

std::vector<double> ObjectDatabase::cursor_chances(const Quota& quota,
                                                   std::span<const std::vector<int64_t>> scenes) const {
  // The cursor moves by as many as a scene lacks.
  std::vector<double> moves(lacking(quota, 0) + 1);
  for (const auto& labels : scenes) ++moves[lacking(quota, std::ranges::count(labels, quota.label))];
  const double moving = std::reduce(moves.begin() + 1, moves.end());
  if (moving == 0) return {};
  // These are the chances that it stops at each place on its way through.
  std::vector<double> stops(quota.count);
  stops[0] = 1;
  for (size_t place = 0; place < stops.size(); ++place) {
    for (size_t by = 1; by < moves.size() && place + by < stops.size(); ++by)
      stops[place + by] += stops[place] * (moves[by] / moving);
  }
  const double total = std::accumulate(stops.begin(), stops.end(), 0.0);
  std::vector<double> chances(std::min(moves.size(), stops.size()) - 1);
  std::partial_sum(stops.rbegin(), stops.rbegin() + ptrdiff_t(chances.size()), chances.begin());
  for (double& chance : chances) chance /= total;
  return chances;
}

std::vector<ObjectRecord> ObjectDatabase::objects_for(std::span<const Instance> scene,
                                                      pipeline::Random& random) const {
  std::vector<Footprint> taken;
  for (const Instance& instance : scene) taken.emplace_back(instance.box);
  std::vector<ObjectRecord> accepted;
  for (const auto& [quota, at_most_left] : classes_) {
    const size_t wanted = lacking(quota, std::ranges::count(scene, quota.label, &Instance::label));
    if (wanted == 0) continue;
    const size_t count = std::min(wanted, draw_objects_left(quota.count, at_most_left, random));
    std::vector<ObjectRecord> candidates;
    size_t next = taken.size();
    for (const size_t number : distinct_below(quota.count, count, random))
      taken.emplace_back(candidates.emplace_back(*objects_, quota.first_row + number).instance.box);
    // A candidate gives way to those after it too, but one that was dropped is in nobody's way.
    for (const ObjectRecord& candidate : candidates) {
      const Footprint& own = taken[next];
      if (std::ranges::any_of(
              taken, [&](const Footprint& other) { return &other != &own && own.collides_with(other); })) {
        taken.erase(taken.begin() + ptrdiff_t(next));
      } else {
        accepted.push_back(candidate);
        ++next;
      }
    }
  }
  return accepted;
}

}  // namespace onecopy::points
