#include "os/process.h"

#include <unistd.h>

namespace onecopy {

int64_t current_process_id() noexcept { return ::getpid(); }

}  // namespace onecopy
