#pragma once

#include <unistd.h>

namespace onecopy {

// Remembers which process made it. A forked child has none of its parent's threads, and may have
// inherited their locks while held, so it must leave such objects alone.
class HomeProcess {
 public:
  [[nodiscard]] bool is_current() const noexcept { return id_ == ::getpid(); }

 private:
  pid_t id_ = ::getpid();
};

}  // namespace onecopy
