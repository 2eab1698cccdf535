#include "os/process.h"

#include <unistd.h>

#include <cstdlib>

namespace onecopy {

int64_t current_process_id() noexcept { return ::getpid(); }

std::string environment_variable(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

}  // namespace onecopy
