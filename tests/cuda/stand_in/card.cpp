// This is the card's queue and memory, and what tests call besides CUDA's functions.
#include "card.h"

#include <pthread.h>

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <new>
#include <string_view>
#include <utility>

namespace stand_in {
namespace {

constexpr std::align_val_t kAlignment{512};  // torch's
constexpr size_t kMostReusableBlocks = 32;

long& value_named(std::string_view name) {
  static const std::map<std::string_view, long Values::*> members{
      {"calls", &Values::calls},
      {"copies", &Values::copies},
      {"copied_bytes", &Values::copied_bytes},
      {"launches", &Values::launches},
      {"pinned_bytes", &Values::pinned_bytes},
      {"device_bytes", &Values::device_bytes},
      {"decoded", &Values::decoded},
      {"decoding_threads", &Values::decoding_threads},
      {"misuses", &Values::misuses},
      {"memory_limit", &Values::memory_limit},
      {"pinned_limit", &Values::pinned_limit},
      {"skips_work", &Values::skips_work},
      {"spoils_rendering", &Values::spoils_rendering},
      {"decoding_error", &Values::decoding_error},
      {"has_decoder", &Values::has_decoder},
      {"failing_call", &Values::failing_call},
      {"architecture", &Values::architecture},
      {"decoder_version", &Values::decoder_version}};
  return card().values.*members.at(name);
}

void poison(uint8_t* data, size_t size) {
  if (card().values.skips_work == 0) std::memset(data, kPoison, size);
}

}  // namespace

// It is never destroyed, since threads may call while the process exits.
Card& card() {
  static Card* const one = [] {
    ::pthread_atfork([] { card().mutex.lock(); }, [] { card().mutex.unlock(); },
                     [] {
                       card().is_forked = card().is_started;
                       card().mutex.unlock();
                     });
    return new Card;
  }();
  return *one;
}

const Block* block_of(const Blocks& blocks, const void* start, size_t size) {
  auto found = blocks.upper_bound(static_cast<const uint8_t*>(start));
  if (found == blocks.begin()) return nullptr;
  --found;
  const size_t offset = reinterpret_cast<uintptr_t>(start) - reinterpret_cast<uintptr_t>(found->first);
  return offset + size <= found->second.size ? &found->second : nullptr;
}

uint64_t Card::enqueue(std::function<void()> work) {
  queue.push_back(std::move(work));
  return end();
}

void Card::run_up_to(Point& point) {
  for (; finished < point.position; ++finished) {
    queue.front()();
    queue.pop_front();
  }
  for (const auto& work : std::exchange(point.decoding, {})) work();
}

bool Card::holds(const void* start, size_t size) const {
  const Block* block = block_of(memory, start, size);
  return block != nullptr && !block->is_freed;
}

int Card::misuse(const char* function, const char* what) {
  std::fprintf(stderr, "The GPU's stand-in was misused: %s: %s\n", function, what);
  ++values.misuses;
  return kInvalidValue;
}

// As torch does, it hands out a freed block at once, though work on that block may still be queued.
EXPORTED void* stand_in_allocate(size_t size) {
  Card& gpu = card();
  const std::scoped_lock lock(gpu.mutex);
  const long limit = gpu.values.memory_limit;
  if (limit >= 0 && gpu.values.device_bytes + long(size) > limit) return nullptr;
  gpu.values.device_bytes += long(size);
  const auto freed =
      std::ranges::find(gpu.reusable, size, [&](uint8_t* data) { return gpu.memory[data].size; });
  if (freed != gpu.reusable.end()) {
    uint8_t* data = *freed;
    gpu.reusable.erase(freed);
    gpu.memory[data].is_freed = false;
    return data;
  }
  auto* data = static_cast<uint8_t*>(::operator new(size, kAlignment));
  poison(data, size);
  gpu.memory[data] = {.size = size};
  return data;
}

EXPORTED void stand_in_free(void* memory) {
  Card& gpu = card();
  const std::scoped_lock lock(gpu.mutex);
  auto* data = static_cast<uint8_t*>(memory);
  const auto found = gpu.memory.find(data);
  if (found == gpu.memory.end() || found->second.is_freed) {
    gpu.misuse(__func__, "this is no block, or it was freed before");
    return;
  }
  const size_t size = found->second.size;
  found->second.is_freed = true;
  gpu.values.device_bytes -= long(size);
  if (gpu.queue.empty()) {
    poison(data, size);
  } else {
    gpu.enqueue([data, size] { poison(data, size); });
    for (auto& [stream, tail] : gpu.streams) {
      if (tail.position + 1 == gpu.end()) tail.position = gpu.end();
    }
  }
  gpu.reusable.push_back(data);
  if (gpu.reusable.size() <= kMostReusableBlocks) return;
  gpu.enqueue([oldest = gpu.reusable.front()] {
    card().memory.erase(oldest);
    ::operator delete(oldest, kAlignment);
  });
  gpu.reusable.pop_front();
}

// Each call makes a new stream. 0 is a stream too.
EXPORTED uintptr_t stand_in_stream() {
  const std::scoped_lock lock(card().mutex);
  return card().streams.try_emplace(card().new_handle()).first->first;
}

// Afterwards memory is as the next kernel on `stream` would see it.
EXPORTED void stand_in_finish(uintptr_t stream) {
  const std::scoped_lock lock(card().mutex);
  card().run_up_to(card().streams.at(stream));
}

EXPORTED long stand_in_get(const char* name) {
  const std::scoped_lock lock(card().mutex);
  return value_named(name);
}

EXPORTED void stand_in_set(const char* name, long value) {
  const std::scoped_lock lock(card().mutex);
  value_named(name) = value;
  if (card().values.decoding_threads == 0) card().decoding_threads.clear();
}

}  // namespace stand_in
