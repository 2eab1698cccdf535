// This is libcuda, for a machine with two GPUs that share their memory and their queue.
#include <algorithm>
#include <array>
#include <cstdlib>
#include <cstring>
#include <string>
#include <string_view>
#include <utility>

#include "card.h"
#include "launch.h"
#include "render/cuda/driver_api.h"

namespace stand_in {
namespace {

using onecopy::cuda::DriverApi;

constexpr int kGpus = 2;
constexpr int kInvalidDevice = 101;
constexpr int kNoBinaryForGpu = 209;
constexpr int kNotFound = 500;
constexpr int kLaunchFailed = 719;
constexpr int kQueriesOfAnEvent = 3;  // after which it happens

struct Event {
  Point point;
  unsigned flags = 0;
  int queries = 0;
};

// The card's mutex guards these.
struct Objects {
  std::array<int, kGpus> context_users{};  // a context's handle is the address of its count
  std::map<uintptr_t, Event> events;
  std::map<uintptr_t, std::string> modules;  // a kernel's handle is its module's
};

Objects& objects() {
  static auto* const all = new Objects;
  return *all;
}

// These have no destructors, so they still work while their thread ends.
thread_local std::array<const int*, 8> context_stack{};
thread_local size_t context_depth = 0;
thread_local int capture_mode = 0;

// Each includes those before it.
enum class Needs : uint8_t { kNothing, kInit, kContext, kRelaxedCapture };

// This is a function's result, or a text that says how it was misused.
struct Answer {
  Answer(int code) : result(code) {}
  Answer(const char* what) : misuse(what) {}

  int result = 0;
  const char* misuse = nullptr;
};

int driver_call(const char* name, Needs needs, const std::function<Answer(Card&)>& body) {
  Card& gpu = card();
  const std::scoped_lock lock(gpu.mutex);
  ++gpu.values.calls;
  if (gpu.is_forked) return gpu.misuse(name, "it was called in a forked child");
  if (needs >= Needs::kInit && !gpu.is_started) return gpu.misuse(name, "cuInit has not been called");
  if (needs >= Needs::kContext && !has_context()) return gpu.misuse(name, "no context is current");
  if (needs >= Needs::kRelaxedCapture && capture_mode != DriverApi::kRelaxedCapture)
    return gpu.misuse(name, "it would spoil a graph that another thread captures");
  if (gpu.values.failing_call > 0) {
    if (--gpu.values.failing_call == 0) return kLaunchFailed;
  }
  const Answer answer = body(gpu);
  return answer.misuse != nullptr ? gpu.misuse(name, answer.misuse) : answer.result;
}

int stream_call(const char* name, Needs needs, uintptr_t stream,
                const std::function<Answer(Card&, Point&)>& body) {
  return driver_call(name, needs, [&](Card& gpu) {
    const auto found = gpu.streams.find(stream);
    return found == gpu.streams.end() ? "there is no such stream" : body(gpu, found->second);
  });
}

Answer with_event(uintptr_t event, const std::function<Answer(Event&)>& body) {
  const auto found = objects().events.find(event);
  return found == objects().events.end() ? "there is no such event" : body(found->second);
}

// Only PTX runs on other GPUs than the one that it was made for. See nvrtc.cpp.
bool runs_on(std::string_view image, long architecture) {
  const size_t target = image.find(".target sm_");
  if (target != std::string_view::npos) return std::atol(image.data() + target + 11) <= architecture;
  return image.starts_with("\177ELF") || image.starts_with("cubin " + std::to_string(architecture) + "\n");
}

}  // namespace

bool has_context() { return context_depth > 0 && *context_stack[context_depth - 1] > 0; }

// NOLINTBEGIN(readability-identifier-naming)

EXPORTED int cuGetErrorName(int result, const char** name) {
  *name = result == kInvalidValue             ? "CUDA_ERROR_INVALID_VALUE"
          : result == DriverApi::kOutOfMemory ? "CUDA_ERROR_OUT_OF_MEMORY"
          : result == kInvalidDevice          ? "CUDA_ERROR_INVALID_DEVICE"
          : result == kLaunchFailed           ? "CUDA_ERROR_LAUNCH_FAILED"
                                              : nullptr;
  return *name == nullptr ? kInvalidValue : 0;
}

EXPORTED int cuInit(unsigned flags) {
  return driver_call(__func__, Needs::kNothing, [&](Card& gpu) -> Answer {
    if (flags != 0) return "the flags must be 0";
    gpu.is_started = true;
    return 0;
  });
}

EXPORTED int cuDeviceGet(int* device, int index) {
  return driver_call(__func__, Needs::kInit, [&](Card&) {
    *device = index;
    return index >= 0 && index < kGpus ? 0 : kInvalidDevice;
  });
}

EXPORTED int cuDeviceGetAttribute(int* value, int attribute, int /*device*/) {
  return driver_call(__func__, Needs::kInit, [&](Card& gpu) -> Answer {
    const bool is_major = attribute == DriverApi::kMajorCapability;
    if (!is_major && attribute != DriverApi::kMinorCapability) return "the attribute is unknown";
    *value = int(is_major ? gpu.values.architecture / 10 : gpu.values.architecture % 10);
    return 0;
  });
}

EXPORTED int cuDevicePrimaryCtxRetain(int** context, int device) {
  return driver_call(__func__, Needs::kInit, [&](Card&) {
    *context = &++objects().context_users.at(device);
    return 0;
  });
}

EXPORTED int cuDevicePrimaryCtxRelease_v2(int device) {
  return driver_call(__func__, Needs::kInit, [&](Card&) -> Answer {
    if (objects().context_users.at(device) == 0) return "the context is not retained";
    --objects().context_users.at(device);
    return 0;
  });
}

EXPORTED int cuCtxPushCurrent_v2(const int* context) {
  return driver_call(__func__, Needs::kInit, [&](Card&) -> Answer {
    if (context == nullptr || *context == 0) return "the context is not retained";
    if (context_depth == context_stack.size()) return "contexts are pushed and not popped";
    context_stack[context_depth++] = context;
    return 0;
  });
}

EXPORTED int cuCtxPopCurrent_v2(const int** context) {
  return driver_call(__func__, Needs::kContext, [&](Card&) {
    *context = context_stack[--context_depth];
    return 0;
  });
}

EXPORTED int cuThreadExchangeStreamCaptureMode(int* mode) {
  return driver_call(__func__, Needs::kInit, [&](Card&) {
    std::swap(*mode, capture_mode);
    return 0;
  });
}

EXPORTED int cuModuleLoadData(uintptr_t* module, const char* image) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card& gpu) {
    if (!runs_on(image, gpu.values.architecture)) return kNoBinaryForGpu;
    *module = gpu.new_handle();
    objects().modules[*module] = image;
    return 0;
  });
}

EXPORTED int cuModuleUnload(uintptr_t module) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card&) {
    return objects().modules.erase(module) == 1 ? Answer(0) : "there is no such module";
  });
}

EXPORTED int cuModuleGetFunction(uintptr_t* kernel, uintptr_t module, const char* name) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card&) -> Answer {
    if (!objects().modules.contains(module)) return "there is no such module";
    const std::string& image = objects().modules[module];
    *kernel = module;
    return image.starts_with("\177ELF") || image.find(name + std::string("(")) != std::string::npos
               ? 0
               : kNotFound;
  });
}

EXPORTED int cuLaunchKernel(uintptr_t kernel, unsigned blocks, unsigned blocks_y, unsigned blocks_z,
                            unsigned threads, unsigned threads_y, unsigned threads_z, unsigned shared_bytes,
                            uintptr_t stream, void** arguments, void** extra) {
  return stream_call(__func__, Needs::kContext, stream, [&](Card& gpu, Point& tail) -> Answer {
    if (!objects().modules.contains(kernel)) return "there is no such kernel";
    if (blocks == 0 || blocks > INT32_MAX || blocks_y != 1 || blocks_z != 1 ||
        threads != onecopy::cuda::kBlockThreads || threads_y != 1 || threads_z != 1 || shared_bytes != 0 ||
        extra != nullptr)
      return "the launch has the wrong shape";
    const std::span ops(*static_cast<const Op**>(arguments[0]), *static_cast<uint32_t*>(arguments[1]));
    if (ops.empty() || !gpu.holds(ops.data(), ops.size_bytes())) return "the operations are not on the GPU";
    ++gpu.values.launches;
    tail.position = gpu.enqueue([ops, blocks] { run_launch(card(), ops, blocks); });
    return 0;
  });
}

EXPORTED int cuMemHostAlloc(void** memory, size_t size, unsigned /*flags*/) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card& gpu) {
    const long limit = gpu.values.pinned_limit;
    if (limit >= 0 && gpu.values.pinned_bytes + long(size) > limit) return DriverApi::kOutOfMemory;
    if (::posix_memalign(memory, 4096, size) != 0) return DriverApi::kOutOfMemory;
    std::memset(*memory, kPoison, size);
    gpu.pinned[static_cast<uint8_t*>(*memory)] = {.size = size, .number = gpu.new_handle()};
    gpu.values.pinned_bytes += long(size);
    return 0;
  });
}

// It does not wait for copies that are queued.
EXPORTED int cuMemFreeHost(uint8_t* memory) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card& gpu) -> Answer {
    const auto block = gpu.pinned.extract(memory);
    if (block.empty()) return "this is no pinned block";
    gpu.values.pinned_bytes -= long(block.mapped().size);
    std::memset(memory, kPoison, block.mapped().size);
    asm volatile("" : : "r"(memory) : "memory");  // or the compiler drops the poison
    std::free(memory);
    return 0;
  });
}

EXPORTED int cuMemcpyHtoDAsync_v2(uint8_t* to, const void* from, size_t size, uintptr_t stream) {
  return stream_call(__func__, Needs::kContext, stream, [&](Card& gpu, Point& tail) -> Answer {
    const Block* source = block_of(gpu.pinned, from, size);
    if (source == nullptr) return "the source is not pinned";
    if (!gpu.holds(to, size)) return "the target is not on the GPU";
    ++gpu.values.copies;
    gpu.values.copied_bytes += long(size);
    tail.position = gpu.enqueue([to, from, size, number = source->number] {
      const Block* still = block_of(card().pinned, from, size);
      if (still == nullptr || still->number != number) {
        card().misuse("cuMemcpyHtoDAsync_v2", "the source was freed before the copy ran");
        std::memset(to, kPoison, size);
      } else if (card().values.skips_work == 0) {
        std::memcpy(to, from, size);
      }
    });
    return 0;
  });
}

EXPORTED int cuMemcpyDtoHAsync_v2(void* to, const uint8_t* from, size_t size, uintptr_t stream) {
  return stream_call(__func__, Needs::kRelaxedCapture, stream, [&](Card& gpu, Point& tail) -> Answer {
    if (!gpu.holds(from, size)) return "the source is not on the GPU";
    tail.position = gpu.enqueue([to, from, size] {
      if (card().values.skips_work == 0) std::memcpy(to, from, size);
    });
    return 0;
  });
}

EXPORTED int cuStreamCreate(uintptr_t* stream, unsigned flags) {
  return driver_call(__func__, Needs::kContext, [&](Card& gpu) -> Answer {
    if (flags != DriverApi::kIndependentStream) return "the stream would wait for the model's";
    *stream = gpu.streams.try_emplace(gpu.new_handle()).first->first;
    gpu.decoder_streams.insert(*stream);
    return 0;
  });
}

EXPORTED int cuStreamDestroy_v2(uintptr_t stream) {
  return stream_call(__func__, Needs::kContext, stream, [&](Card& gpu, Point&) {
    gpu.streams.erase(stream);
    return 0;
  });
}

EXPORTED int cuStreamSynchronize(uintptr_t stream) {
  return stream_call(__func__, Needs::kRelaxedCapture, stream, [&](Card& gpu, Point& tail) {
    gpu.run_up_to(tail);
    return 0;
  });
}

EXPORTED int cuStreamWaitEvent(uintptr_t stream, uintptr_t event, unsigned /*flags*/) {
  return stream_call(__func__, Needs::kContext, stream, [&](Card&, Point& tail) {
    return with_event(event, [&](const Event& awaited) {
      tail.position = std::max(tail.position, awaited.point.position);
      return 0;
    });
  });
}

EXPORTED int cuEventCreate(uintptr_t* event, unsigned flags) {
  return driver_call(__func__, Needs::kContext, [&](Card& gpu) {
    *event = gpu.new_handle();
    objects().events[*event].flags = flags;
    return 0;
  });
}

EXPORTED int cuEventDestroy_v2(uintptr_t event) {
  return driver_call(__func__, Needs::kContext, [&](Card&) {
    return objects().events.erase(event) == 1 ? Answer(0) : "there is no such event";
  });
}

EXPORTED int cuEventRecord(uintptr_t event, uintptr_t stream) {
  return stream_call(__func__, Needs::kContext, stream, [&](Card& gpu, Point& tail) {
    // The poison of freed blocks counts as work on the stream that torch allocates on.
    if (!gpu.decoder_streams.contains(stream)) tail.position = gpu.end();
    return with_event(event, [&](Event& recorded) {
      recorded.point = {tail.position, std::exchange(tail.decoding, {})};
      recorded.queries = 0;
      return 0;
    });
  });
}

EXPORTED int cuEventQuery(uintptr_t event) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card& gpu) {
    return with_event(event, [&](Event& queried) {
      if (++queried.queries > kQueriesOfAnEvent) gpu.run_up_to(queried.point);
      return gpu.has_reached(queried.point) ? 0 : DriverApi::kNotReady;
    });
  });
}

EXPORTED int cuEventSynchronize(uintptr_t event) {
  return driver_call(__func__, Needs::kRelaxedCapture, [&](Card& gpu) {
    return with_event(event, [&](Event& awaited) -> Answer {
      if ((awaited.flags & DriverApi::kSleepingEvent) == 0) return "the wait would spin";
      gpu.run_up_to(awaited.point);
      return 0;
    });
  });
}

// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
