#include "pipeline/order.h"

#include <array>
#include <numeric>

#include "pipeline/random.h"

namespace onecopy::pipeline {
namespace {

std::vector<uint32_t> group_by_aspect(const std::vector<uint32_t>& samples, size_t batch_size,
                                      const std::vector<bool>& is_portrait) {
  std::vector<uint32_t> grouped;
  grouped.reserve(samples.size());
  std::array<std::vector<uint32_t>, 2> waiting;
  const auto release = [&](std::vector<uint32_t>& group) {
    grouped.insert(grouped.end(), group.begin(), group.end());
    group.clear();
  };
  for (const uint32_t sample : samples) {
    std::vector<uint32_t>& group = waiting[is_portrait[sample] ? 1 : 0];
    group.push_back(sample);
    if (group.size() == batch_size) release(group);
  }
  // Leftovers share batches, so the number of steps does not depend on the draw.
  for (auto& group : waiting) release(group);
  return grouped;
}

}  // namespace

size_t samples_per_rank(size_t count, const Sampling& sampling) {
  if (sampling.drop_last) return count / sampling.world_size / sampling.batch_size * sampling.batch_size;
  return (count + sampling.world_size - 1) / sampling.world_size;
}

std::vector<uint32_t> epoch_order(size_t count, const Sampling& sampling, uint64_t epoch,
                                  const std::vector<bool>& is_portrait) {
  std::vector<uint32_t> all(count);
  std::iota(all.begin(), all.end(), 0);
  if (sampling.shuffle) {
    Random random{sampling.seed, epoch};
    for (size_t left = count; left > 1; --left) std::swap(all[left - 1], all[random.below(left)]);
  }
  std::vector<uint32_t> mine(samples_per_rank(count, sampling));
  for (size_t i = 0; i < mine.size(); ++i) mine[i] = all[(i * sampling.world_size + sampling.rank) % count];
  return is_portrait.empty() ? mine : group_by_aspect(mine, sampling.batch_size, is_portrait);
}

}  // namespace onecopy::pipeline
