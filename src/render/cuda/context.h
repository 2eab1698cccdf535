#pragma once

#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "os/process.h"
#include "render/cuda/device.h"
#include "render/cuda/driver_api.h"

namespace onecopy::cuda {

// This is the driver, and a GPU's primary context, which torch uses too. Any thread may call.
class Context : public std::enable_shared_from_this<Context> {
 public:
  Context(const std::string& driver, int index);
  ~Context();
  Context(const Context&) = delete;
  Context& operator=(const Context&) = delete;

  [[nodiscard]] const DriverApi& api() const { return api_; }
  [[nodiscard]] void* handle() const { return handle_; }
  // Returns 90 for a GPU of compute capability 9.0.
  [[nodiscard]] int architecture() const;

  // These two throw an Error unless the result is success.
  void check(const char* function, int result) const;
  template <typename Signature, typename... Arguments>
  void call(const Symbol<Signature>& function, Arguments... arguments) const {
    check(function.name, function.call(arguments...));
  }

  // Returns an owner of `object`, which keeps this context, and calls `destroy` in it from any thread.
  [[nodiscard]] std::shared_ptr<void> own(void* object, const Symbol<int(void*)>& destroy) const;

  // It needs a Device::Current.
  [[nodiscard]] std::shared_ptr<const Event> record(void* stream) const;
  // Keeps an event for reuse. A stream that waits for it still waits for the point that it marked then.
  void take_back(void* event) const noexcept;

 private:
  void destroy_in_context(void* object, const Symbol<int(void*)>& destroy) const noexcept;
  [[nodiscard]] void* unused_event() const;

  DriverApi api_;
  HomeProcess home_;
  int device_ = 0;
  void* handle_ = nullptr;
  mutable std::mutex mutex_;
  mutable std::vector<void*> unused_events_;
  mutable size_t event_count_ = 0;
};

}  // namespace onecopy::cuda
