#include "launch.h"

#include <algorithm>
#include <numeric>
#include <random>

#include "render/cuda/kernel.h"

namespace stand_in {
namespace {

using onecopy::cuda::Kind;
using onecopy::cuda::tiles_along;

// Here the kernel could read the host's memory too, which on a card it cannot.
const char* fault_in(const Card& gpu, std::span<const Op> ops, uint32_t blocks) {
  uint64_t next_block = 0;
  for (const Op& op : ops) {
    if (op.first_block != next_block || op.width < 0 || op.height < 0)
      return "an operation has the wrong blocks";
    next_block += uint64_t{tiles_along(op.width)} * tiles_along(op.height);
    for (const uint8_t* data :
         std::array<const uint8_t*, 4>{op.out.data, op.in.data, op.other.data, op.details}) {
      if (data != nullptr && block_of(gpu.memory, data, 0) == nullptr)
        return "an operation points outside the GPU";
    }
  }
  return next_block == blocks ? nullptr : "the operations have another number of blocks";
}

std::vector<uint32_t> scrambled(uint32_t count, std::minstd_rand& random) {
  std::vector<uint32_t> order(count);
  std::iota(order.begin(), order.end(), 0);
  std::shuffle(order.begin(), order.end(), random);
  return order;
}

}  // namespace

void run_launch(Card& gpu, std::span<const Op> ops, uint32_t blocks) {
  if (gpu.values.skips_work != 0) return;
  if (const char* fault = fault_in(gpu, ops, blocks)) {
    gpu.misuse("cuLaunchKernel", fault);
    return;
  }
  std::minstd_rand random(gpu.finished + 1);
  const std::vector<uint32_t> threads = scrambled(onecopy::cuda::kBlockThreads, random);
  for (const uint32_t block : scrambled(blocks, random)) {
    for (const uint32_t thread : threads)
      onecopy::cuda::run_thread(ops.data(), uint32_t(ops.size()), block, thread);
  }
  if (gpu.values.spoils_rendering == 0) return;
  for (const Op& op : ops) {
    const bool writes_an_image = op.kind >= Kind::kPlace && op.kind <= Kind::kCubic;
    if (writes_an_image && op.width > 0 && op.height > 0) ++op.out.data[0];
  }
}

}  // namespace stand_in
