#include "render/cuda/context.h"

#include "os/error.h"

namespace onecopy::cuda {

Context::Context(const std::string& driver, int index) : api_(driver) {
  call(api_.init, 0U);
  call(api_.get_device, &device_, index);
  call(api_.retain_context, &handle_, device_);
}

Context::~Context() {
  if (!home_.is_current()) return;
  for (void* event : unused_events_) destroy_in_context(event, api_.destroy_event);
  api_.release_context.call(device_);
}

int Context::architecture() const {
  int major = 0;
  int minor = 0;
  call(api_.get_attribute, &major, DriverApi::kMajorCapability, device_);
  call(api_.get_attribute, &minor, DriverApi::kMinorCapability, device_);
  return 10 * major + minor;
}

void Context::check(const char* function, int result) const {
  if (result == 0) return;
  const char* name = nullptr;
  if (api_.error_name.call(result, &name) == 0) fail(Fault::kSystem, function, " failed with ", name);
  fail(Fault::kSystem, function, " failed with error ", result);
}

std::shared_ptr<void> Context::own(void* object, const Symbol<int(void*)>& destroy) const {
  return {object,
          [self = shared_from_this(), destroy](void* owned) { self->destroy_in_context(owned, destroy); }};
}

void Context::destroy_in_context(void* object, const Symbol<int(void*)>& destroy) const noexcept {
  if (!home_.is_current()) return;
  try {
    const Device::Current current(*this);
    destroy.call(object);
  } catch (const Error&) {
    return;  // The driver has shut down, and the object has gone with it.
  }
}

void* Context::unused_event() const {
  const std::scoped_lock lock(mutex_);
  void* event = nullptr;
  if (unused_events_.empty()) {
    unused_events_.reserve(++event_count_);  // so that take_back cannot fail
    call(api_.create_event, &event, DriverApi::kSleepingEvent | DriverApi::kUntimedEvent);
  } else {
    event = unused_events_.back();
    unused_events_.pop_back();
  }
  return event;
}

std::shared_ptr<const Event> Context::record(void* stream) const {
  void* handle = unused_event();
  auto event = std::make_shared<const Event>(shared_from_this(), handle);
  call(api_.record_event, handle, stream);
  return event;
}

void Context::take_back(void* event) const noexcept {
  if (!home_.is_current()) return;
  const std::scoped_lock lock(mutex_);
  unused_events_.push_back(event);
}

}  // namespace onecopy::cuda
