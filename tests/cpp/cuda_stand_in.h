#pragma once

#include <memory>

#include "os/library.h"
#include "render/cuda/device.h"

namespace onecopy::testing {

// This controls the library that stands in for a GPU. tests/cuda/stand_in/card.h has the names of its values.
class StandIn {
 public:
  [[nodiscard]] long get(const char* name) const {
    return Symbol<long(const char*)>(library_, "stand_in_get").call(name);
  }
  void set(const char* name, long value) const {
    Symbol<void(const char*, long)>(library_, "stand_in_set").call(name, value);
  }
  [[nodiscard]] cuda::StreamHandle new_stream() const {
    return Symbol<uintptr_t()>(library_, "stand_in_stream").call();
  }
  void finish(cuda::StreamHandle stream) const {
    Symbol<void(uintptr_t)>(library_, "stand_in_finish").call(stream);
  }
  // Returns null past the limit.
  [[nodiscard]] std::shared_ptr<uint8_t> allocate(size_t size) const {
    auto* memory = static_cast<uint8_t*>(Symbol<void*(size_t)>(library_, "stand_in_allocate").call(size));
    if (memory == nullptr) return nullptr;
    return {memory, Symbol<void(void*)>(library_, "stand_in_free").call};
  }

  // Takes back the faults and limits that a test has set.
  void reset() const {
    for (const char* name :
         {"misuses", "decoding_threads", "spoils_rendering", "decoding_error", "failing_call"})
      set(name, 0);
    for (const char* name : {"memory_limit", "pinned_limit"}) set(name, -1);
  }

 private:
  Library library_{CUDA_STAND_IN};
};

}  // namespace onecopy::testing
