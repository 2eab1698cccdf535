#include "os/process.h"

#include <malloc.h>
#include <sys/prctl.h>

#include <csignal>

namespace onecopy {

void die_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

void keep_freed_memory([[maybe_unused]] int bytes) {
#ifdef __GLIBC__
  ::mallopt(M_MMAP_MAX, 0);
  ::mallopt(M_TRIM_THRESHOLD, bytes);
#endif
}

void return_freed_memory() {
#ifdef __GLIBC__
  ::malloc_trim(0);
#endif
}

}  // namespace onecopy
