#include "recording/planes.h"

#include <vector>

namespace onecopy::recording {
namespace {

constexpr size_t kMostSpareBytes = size_t{48} << 20;
constexpr size_t kMostSpareBlocks = 24;

struct Block {
  std::unique_ptr<uint8_t[]> memory;
  size_t size = 0;
};

// It is never destroyed, since an image may outlive the static objects.
std::vector<Block>& spare_blocks() {
  static auto* blocks = new std::vector<Block>();
  return *blocks;
}

Block take_block(size_t size) {
#ifndef __SANITIZE_ADDRESS__  // reuse would hide an overrun
  // The last one that fits is the likeliest to be in the processor's cache.
  auto& spare = spare_blocks();
  for (size_t at = spare.size(); at-- > 0;) {
    if (spare[at].size < size || spare[at].size / 4 > size) continue;
    Block block = std::move(spare[at]);
    spare.erase(spare.begin() + ptrdiff_t(at));
    return block;
  }
  size += size / 4;
#endif
  return {std::make_unique_for_overwrite<uint8_t[]>(size), size};
}

void give_back(Block block) {
  auto& spare = spare_blocks();
  if (!block.memory || block.size > kMostSpareBytes) return;
  spare.push_back(std::move(block));
  size_t bytes = 0;
  for (const Block& each : spare) bytes += each.size;
  while (bytes > kMostSpareBytes || spare.size() > kMostSpareBlocks) {
    bytes -= spare.front().size;
    spare.erase(spare.begin());
  }
}

struct Loan {
  Loan() = default;
  Loan(const Loan&) = delete;
  Loan& operator=(const Loan&) = delete;
  ~Loan() { give_back(std::move(block)); }

  Block block;
};

size_t whole_rows(size_t bytes) { return (bytes + kRowAlignment - 1) / kRowAlignment * kRowAlignment; }

}  // namespace

std::shared_ptr<uint8_t> take_memory(size_t bytes) {
  const auto loan = std::make_shared<Loan>();
  loan->block = take_block(bytes + 2 * kSlack + kRowAlignment);
  uint8_t* base = loan->block.memory.get();
  return {loan, base + kSlack + -reinterpret_cast<uintptr_t>(base) % kRowAlignment};
}

Planes Planes::allocate(Size size, int count) {
  const size_t stride = whole_rows(size.width);
  const size_t bytes = stride * size.height;
  const auto memory = take_memory(bytes * count);
  Planes made{size, count, {}};
  for (int channel = 0; channel < count; ++channel)
    made.planes[channel] = {memory.get() + bytes * channel, stride, memory};
  return made;
}

Planes Planes::constant(Size size, int count, Rgb color) {
  Planes made = allocate({size.width, 1}, count);
  made.fill(color);
  made.size = size;
  for (Plane& plane : made.planes) plane.stride = 0;
  return made;
}

Planes Planes::part(Rect rect) const {
  Planes found = *this;
  found.size = rect.size();
  for (int channel = 0; channel < count; ++channel)
    found.planes[channel].data = planes[channel].row(rect.y.begin) + rect.x.begin;
  return found;
}

void Planes::fill(Rgb color) const {
  for (int channel = 0; channel < count; ++channel) {
    for (int y = 0; y < size.height; ++y) std::memset(planes[channel].row(y), color[channel], size.width);
  }
}

void Planes::copy_from(const Planes& source) const {
  for (int channel = 0; channel < count; ++channel) {
    for (int y = 0; y < size.height; ++y)
      std::memcpy(planes[channel].row(y), source[channel].row(y), size.width);
  }
}

}  // namespace onecopy::recording
