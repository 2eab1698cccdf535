#include "os/process.h"

#include "os/windows/win32.h"

namespace onecopy {

int64_t current_process_id() noexcept { return ::GetCurrentProcessId(); }

void die_with_parent() {}
void keep_freed_memory(int /*bytes*/) {}
void return_freed_memory() {}

}  // namespace onecopy
