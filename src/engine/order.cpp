#include "engine/order.h"

#include <array>
#include <numeric>

#include "transforms/random.h"

namespace onecopy::pipeline {
namespace {

// Until the end of `order`, the low half of a key is a position among the samples.
std::vector<Key> group_by_aspect(const std::vector<Key>& keys, size_t batch_size,
                                 const std::vector<bool>& is_portrait) {
  std::vector<Key> grouped;
  grouped.reserve(keys.size());
  std::array<std::vector<Key>, 2> waiting;
  const auto release = [&](std::vector<Key>& group) {
    grouped.insert(grouped.end(), group.begin(), group.end());
    group.clear();
  };
  for (const Key key : keys) {
    std::vector<Key>& group = waiting[is_portrait[row_of(key)] ? 1 : 0];
    group.push_back(key);
    if (group.size() == batch_size) release(group);
  }
  // Leftovers share batches, so the number of steps does not depend on the draw.
  for (auto& group : waiting) release(group);
  return grouped;
}

// Those of all ranks, in order. The fraction of a repeat is its chance.
std::vector<Key> all_keys(const Samples& samples, uint64_t seed, uint64_t epoch) {
  std::vector<Key> keys(samples.repeats.empty() ? samples.rows.size() : 0);
  std::iota(keys.begin(), keys.end(), 0);
  Random random{seed, epoch, Random::kRepeats};
  for (size_t i = 0; i < samples.repeats.size(); ++i) {
    const auto times = Key(samples.repeats[i] + random.unit());
    for (Key repeat = 0; repeat < times; ++repeat) keys.push_back(repeat << 32 | i);
  }
  return keys;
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
  return share_of(samples.repeats.empty() ? samples.rows.size() : all_keys(samples, seed, epoch).size(),
                  *this);
}

std::vector<Key> Sampling::order(const Samples& samples, uint64_t epoch) const {
  std::vector<Key> all = all_keys(samples, seed, epoch);
  if (shuffle) Random{seed, epoch}.shuffle(all);
  std::vector<Key> mine(all.empty() ? 0 : share_of(all.size(), *this));
  for (size_t i = 0; i < mine.size(); ++i) {
    const size_t position = i * world_size + rank;
    // A set smaller than a batch fills it several times over, and those should not be alike.
    const Key lap = remainder == kFillBatches ? position / all.size() : 0;
    mine[i] = all[position % all.size()] + (lap << 48);
  }
  if (groups_by_aspect) mine = group_by_aspect(mine, batch_size, samples.is_portrait);
  for (Key& key : mine) key = key - row_of(key) + samples.rows[row_of(key)];
  return mine;
}

}  // namespace onecopy::pipeline
