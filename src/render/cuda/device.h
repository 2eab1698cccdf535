// This is all that the CUDA backend asks of a GPU. The driver and NVRTC are loaded at run time, so nothing of
// CUDA is needed to build or to import. A call that fails throws an Error that names it and its result.
//
// An address on the GPU is a pointer that the host never reads through. In a forked child nothing here may be
// called, and the destructors leave CUDA alone.
#pragma once

#include <cstdint>
#include <memory>
#include <string>

#include "os/file.h"

namespace onecopy::cuda {

struct Op;
class Context;  // the driver's functions, and one GPU's primary context

// This is a CUstream, as torch gives it in Stream.cuda_stream.
using StreamHandle = uintptr_t;

// Each is a path, or a name for the system to look for.
struct Libraries {
  std::string driver;
  std::string nvrtc;
};

// An event is a point on a stream. Any thread may call.
class Event {
 public:
  Event(std::shared_ptr<const Context> context, void* handle);
  ~Event();
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  // These two need a Device::Current. The second sleeps, and does not spin.
  [[nodiscard]] bool has_happened() const;
  void wait() const;
  // What is queued on `stream` from now on starts only after this event. It returns at once.
  void hold_back(StreamHandle stream) const;

 private:
  std::shared_ptr<const Context> context_;
  void* handle_;
};

// A device is one GPU, with our kernel loaded and one stream that the caller owns. Any thread may call.
class Device {
 public:
  // While it lives, the calling thread works on this GPU, and does not spoil a CUDA graph that another thread
  // captures. Afterwards the thread is as it was. They may nest.
  class Current {
   public:
    explicit Current(const Device& device) : Current(*device.context_) {}
    explicit Current(const Context& context);
    ~Current();
    Current(const Current&) = delete;
    Current& operator=(const Current&) = delete;

   private:
    const Context& context_;
    const Context* outer_;  // that of the Current around this one
    int capture_mode_;      // the thread's own
  };

  // Compiles the kernel for the GPU that torch calls `index`.
  Device(const Libraries& libraries, int index, StreamHandle stream);
  ~Device() = default;
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;

  // Returns pinned host memory, or null if there is none to be had. It may outlive the device.
  [[nodiscard]] std::shared_ptr<uint8_t> pinned(size_t size) const;

  // The rest need a Current. The first three only queue work on the stream.
  void upload(Bytes pinned, uint8_t* to) const;
  // Runs `blocks` blocks of the kernel over `count` operations, which lie on the GPU.
  void launch(const Op* ops, uint32_t count, uint32_t blocks) const;
  [[nodiscard]] std::shared_ptr<const Event> record() const;
  // Copies to any host memory once the stream's earlier work is done, and returns when the bytes are there.
  void download(const uint8_t* from, std::span<uint8_t> to) const;

  [[nodiscard]] const std::shared_ptr<const Context>& context() const { return context_; }

 private:
  std::shared_ptr<const Context> context_;
  StreamHandle stream_;
  std::shared_ptr<void> module_;
  void* kernel_ = nullptr;
};

}  // namespace onecopy::cuda
