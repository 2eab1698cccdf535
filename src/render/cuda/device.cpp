#include "render/cuda/device.h"

#include <array>
#include <utility>

#include "os/error.h"
#include "render/cuda/compiler.h"
#include "render/cuda/context.h"
#include "render/cuda/ops.h"

namespace onecopy::cuda {
namespace {

// This is the context of the thread's innermost Current.
thread_local const Context* innermost_context = nullptr;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
void* driver_stream(StreamHandle stream) { return reinterpret_cast<void*>(stream); }

uint64_t driver_address(const void* on_gpu) { return reinterpret_cast<uintptr_t>(on_gpu); }

// It cannot fail while the driver works, and then the next call says so.
void pop_context(const Context& context) {
  void* popped = nullptr;
  context.api().pop_context.call(&popped);
}

}  // namespace

Event::Event(std::shared_ptr<const Context> context, void* handle)
    : context_(std::move(context)), handle_(handle) {}

Event::~Event() { context_->take_back(handle_); }

bool Event::has_happened() const {
  const auto& query = context_->api().query_event;
  const int result = query.call(handle_);
  if (result != DriverApi::kNotReady) context_->check(query.name, result);
  return result == 0;
}

void Event::wait() const { context_->call(context_->api().wait_for_event, handle_); }

// Stream 0 is the default stream of whichever context is current. The capture mode plays no part here.
void Event::hold_back(StreamHandle stream) const {
  const DriverApi& api = context_->api();
  context_->call(api.push_context, context_->handle());
  const int result = api.hold_back.call(driver_stream(stream), handle_, 0);
  pop_context(*context_);
  context_->check(api.hold_back.name, result);
}

Device::Current::Current(const Context& context)
    : context_(context), outer_(innermost_context), capture_mode_(DriverApi::kRelaxedCapture) {
  if (outer_ == &context) return;
  const DriverApi& api = context.api();
  context.call(api.push_context, context.handle());
  const int result = api.exchange_capture_mode.call(&capture_mode_);
  if (result != 0) pop_context(context);
  context.check(api.exchange_capture_mode.name, result);
  innermost_context = &context;
}

Device::Current::~Current() {
  if (outer_ == &context_) return;
  context_.api().exchange_capture_mode.call(&capture_mode_);
  pop_context(context_);
  innermost_context = outer_;
}

Device::Device(const Libraries& libraries, int index, StreamHandle stream)
    : context_(std::make_shared<const Context>(libraries.driver, index)), stream_(stream) {
  const CompiledKernel compiled = compile_kernel(libraries.nvrtc, context_->architecture());
  const DriverApi& api = context_->api();
  const Current current(*this);
  void* module = nullptr;
  context_->call(api.load_module, &module, (compiled.cubin.empty() ? compiled.ptx : compiled.cubin).c_str());
  module_ = context_->own(module, api.unload_module);
  context_->call(api.get_kernel, &kernel_, module, kKernelName);
}

std::shared_ptr<uint8_t> Device::pinned(size_t size) const {
  const DriverApi& api = context_->api();
  const Current current(*this);
  void* memory = nullptr;
  // For no bytes the driver gives null, which would be taken for a lack of memory.
  const int result = api.allocate_pinned.call(&memory, size == 0 ? 1 : size, 0);
  if (result == DriverApi::kOutOfMemory) return nullptr;
  context_->check(api.allocate_pinned.name, result);
  return std::static_pointer_cast<uint8_t>(context_->own(memory, api.free_pinned));
}

void Device::upload(Bytes pinned, uint8_t* to) const {
  if (pinned.empty()) return;
  context_->call(context_->api().upload, driver_address(to), pinned.data(), pinned.size(),
                 driver_stream(stream_));
}

void Device::launch(const Op* ops, uint32_t count, uint32_t blocks) const {
  if (blocks == 0) return;
  std::array<void*, 2> arguments{static_cast<void*>(&ops), &count};
  context_->call(context_->api().launch, kernel_, blocks, 1U, 1U, kBlockThreads, 1U, 1U, 0U,
                 driver_stream(stream_), arguments.data(), nullptr);
}

std::shared_ptr<const Event> Device::record() const { return context_->record(driver_stream(stream_)); }

void Device::download(const uint8_t* from, std::span<uint8_t> to) const {
  if (to.empty()) return;
  // A copy to pageable memory would spin while the earlier work runs. The driver's synchronous copy would
  // wait for the model too.
  record()->wait();
  context_->call(context_->api().download, to.data(), driver_address(from), to.size(),
                 driver_stream(stream_));
  try {
    record()->wait();
  } catch (const Error&) {
    // The caller may free `to` now. If this fails too, the GPU runs nothing any more.
    context_->api().wait_for_stream.call(driver_stream(stream_));
    throw;
  }
}

}  // namespace onecopy::cuda
