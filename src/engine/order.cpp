#include "engine/order.h"

#include <algorithm>
#include <array>
#include <numeric>

#include "transforms/random.h"

namespace onecopy::pipeline {
namespace {

// Until the end of `order`, the low half of a key is a position among the samples.
std::vector<Key> group_by_aspect(const std::vector<Key>& keys, size_t batch_size,
                                 const std::vector<float>& aspects) {
  std::vector<Key> grouped;
  grouped.reserve(keys.size());
  std::array<std::vector<Key>, 2> waiting;
  const auto release = [&](std::vector<Key>& group) {
    grouped.insert(grouped.end(), group.begin(), group.end());
    group.clear();
  };
  for (const Key key : keys) {
    std::vector<Key>& group = waiting[aspects[row_of(key)] >= 1 ? 1 : 0];
    group.push_back(key);
    if (group.size() == batch_size) release(group);
  }
  // Leftovers share batches, so the number of steps does not depend on the draw.
  for (auto& group : waiting) release(group);
  return grouped;
}

// Returns the keys of all ranks, in order. The fraction of a repeat is its chance.
std::vector<Key> all_keys(const Samples& samples, uint64_t seed, uint64_t epoch) {
  std::vector<Key> keys(samples.repeats.empty() ? samples.keys.size() : 0);
  std::iota(keys.begin(), keys.end(), 0);
  Random random{seed, epoch, Random::kRepeats};
  for (size_t i = 0; i < samples.repeats.size(); ++i) {
    const auto times = Key(samples.repeats[i] + random.unit());
    for (Key repeat = 0; repeat < times; ++repeat) keys.push_back(repeat << 32 | i);
  }
  if (samples.weights.empty()) return keys;
  std::vector<double> ends(samples.weights.size());
  std::partial_sum(samples.weights.begin(), samples.weights.end(), ends.begin());
  for (Key& key : keys) {
    const double drawn = std::min(random.unit() * ends.back(), std::nextafter(ends.back(), 0.0));
    key = key << 32 | Key(std::ranges::upper_bound(ends, drawn) - ends.begin());
  }
  return keys;
}

std::vector<Key> sorted_by_aspect(const Samples& samples, const Sampling& sampling) {
  std::vector<Key> all(samples.keys.size());
  std::iota(all.begin(), all.end(), 0);
  std::ranges::sort(all, {}, [&](Key at) { return std::pair(samples.aspects[at], at); });
  std::vector<Key> mine;
  for (size_t i = 0; i < all.size(); ++i) {
    if (i / sampling.batch_size % sampling.world_size == sampling.rank) mine.push_back(samples.keys[all[i]]);
  }
  return mine;
}

size_t share_of(size_t total, const Sampling& sampling) {
  const size_t ranks = sampling.world_size;
  const size_t step = ranks * sampling.batch_size;
  switch (sampling.remainder) {
    case Sampling::kDrop:
      return total / step * sampling.batch_size;
    case Sampling::kKeep:
      return (total + ranks - 1 - sampling.rank) / ranks;
    case Sampling::kFillBatches:
      return (total + step - 1) / step * sampling.batch_size;
    default:
      return (total + ranks - 1) / ranks;
  }
}

}  // namespace

size_t Sampling::count(const Samples& samples, uint64_t epoch) const {
  if (sorts_by_aspect) return order(samples, epoch).size();
  return share_of(samples.repeats.empty() ? samples.keys.size() : all_keys(samples, seed, epoch).size(),
                  *this);
}

std::vector<Key> Sampling::order(const Samples& samples, uint64_t epoch) const {
  if (sorts_by_aspect) return sorted_by_aspect(samples, *this);
  std::vector<Key> all = all_keys(samples, seed, epoch);
  if (shuffle) Random{seed, epoch}.shuffle(all);
  std::vector<Key> mine(all.empty() ? 0 : share_of(all.size(), *this));
  for (size_t i = 0; i < mine.size(); ++i) {
    const size_t position = i * world_size + rank;
    // A set smaller than a batch fills it several times over, and those should not be alike.
    const Key lap = remainder == kFillBatches ? position / all.size() : 0;
    mine[i] = all[position % all.size()] + (lap << 48);
  }
  if (groups_by_aspect) mine = group_by_aspect(mine, batch_size, samples.aspects);
  for (Key& key : mine) key = key - row_of(key) + samples.keys[row_of(key)];
  return mine;
}

}  // namespace onecopy::pipeline
