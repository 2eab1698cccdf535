#include "os/process.h"

#include "os/windows/win32.h"

namespace onecopy {

int64_t current_process_id() noexcept { return ::GetCurrentProcessId(); }

// std::getenv reads a copy that this module's C runtime made at its start, and Python does not change that.
std::string environment_variable(const char* name) {
  std::string value(::GetEnvironmentVariableA(name, nullptr, 0), '\0');
  value.resize(::GetEnvironmentVariableA(name, value.data(), DWORD(value.size())));
  return value;
}

void die_with_parent() {}
void stop_preempting_others() noexcept {}
void keep_freed_memory(int /*bytes*/) {}
void return_freed_memory() {}

}  // namespace onecopy
