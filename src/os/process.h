#pragma once

#include <cstdint>
#include <string>

namespace onecopy {

int64_t current_process_id() noexcept;

// As it is now, whoever has set it. Empty if it is not set.
std::string environment_variable(const char* name);

// Remembers which process made it. A forked child has none of its parent's threads, and may have
// inherited their locks while held, so it must leave such objects alone.
class HomeProcess {
 public:
  [[nodiscard]] bool is_current() const noexcept { return id_ == current_process_id(); }

 private:
  int64_t id_ = current_process_id();
};

// This process is killed when its parent ends. On Linux that is when the thread that forked it ends, so that
// must be a main thread. On Windows it does nothing: there the parent sees to it, with a job object.
void die_with_parent();

// From now on the calling thread, when it is woken, does not take a core from a thread that is running. It
// gets the same share of time as before. Only Linux has this.
void stop_preempting_others() noexcept;

// Makes malloc serve large blocks from its heap too, and keep up to `bytes` of it once freed.
// Otherwise every large tensor is fresh pages, which cost more than filling them.
void keep_freed_memory(int bytes);
void return_freed_memory();

}  // namespace onecopy
