// This library stands in for a GPU, with the functions of libcuda, libnvrtc and libnvjpeg that onecopy calls.
// Its GPU memory is host memory, and its kernel is the real one's source.
//
// It is stricter than a card. Work runs only when somebody waits for it, and memory is poisoned whenever its
// content is not promised. A misuse is printed, counted, and answered with an error.
#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <set>
#include <thread>
#include <vector>

#define EXPORTED extern "C" __attribute__((visibility("default")))

namespace stand_in {

constexpr int kPoison = 0xa5;
constexpr int kInvalidValue = 1;  // CUDA_ERROR_INVALID_VALUE

// stand_in_get and stand_in_set reach these by name.
struct Values {
  long calls = 0;  // to the driver
  long copies = 0;
  long copied_bytes = 0;
  long launches = 0;
  long pinned_bytes = 0;
  long device_bytes = 0;
  long decoded = 0;
  long decoding_threads = 0;
  long misuses = 0;

  long memory_limit = -1;  // negative for none
  long pinned_limit = -1;
  long skips_work = 0;        // copies, kernels, poison and the decoder touch no memory
  long spoils_rendering = 0;  // one byte of each image is off by one
  long decoding_error = 0;    // is added to decoded values
  long has_decoder = 1;
  long failing_call = 0;  // counts down with each call to the driver, and the call that reaches 0 fails
  long architecture = 90;
  long decoder_version = 130;  // is nvJPEG 13.0
};

// All copies and launches form one queue. A point on a stream, or an event, says how much of it must have
// run.
struct Point {
  uint64_t position = 0;
  std::vector<std::function<void()>> decoding;  // is what the decoder still has to do, apart from that queue
};

struct Block {
  size_t size = 0;
  uint64_t number = 0;  // tells it from an earlier block at the same address
  bool is_freed = false;
};
using Blocks = std::map<const uint8_t*, Block>;

// Returns the block that holds all `size` bytes, or null.
const Block* block_of(const Blocks& blocks, const void* start, size_t size);

struct Card {
  // Returns the position after it.
  uint64_t enqueue(std::function<void()> work);
  [[nodiscard]] uint64_t end() const { return finished + queue.size(); }
  void run_up_to(Point& point);
  [[nodiscard]] bool has_reached(const Point& point) const {
    return point.position <= finished && point.decoding.empty();
  }
  // Says whether the bytes lie in one block of GPU memory that has not been freed.
  [[nodiscard]] bool holds(const void* start, size_t size) const;
  // Returns an error code.
  int misuse(const char* function, const char* what);
  // Returns a handle that was never given out before.
  uintptr_t new_handle() { return ++handles * 16; }

  std::mutex mutex;  // guards all the rest
  Values values;
  bool is_started = false;
  bool is_forked = false;  // from a process that had started CUDA
  std::deque<std::function<void()>> queue;
  uint64_t finished = 0;
  uintptr_t handles = 0;
  std::set<uintptr_t> decoder_streams;  // are those that the driver made. The others are torch's.
  std::map<uintptr_t, Point> streams{{0, {}}};
  Blocks memory;
  Blocks pinned;
  std::deque<uint8_t*> reusable;  // are freed blocks of `memory`, the oldest first
  std::set<std::thread::id> decoding_threads;
};

Card& card();

// Says whether the calling thread has a current context.
bool has_context();

}  // namespace stand_in
