#include "os/process.h"

#include <malloc.h>
#include <sched.h>
#include <sys/prctl.h>

#include <csignal>

namespace onecopy {

void die_with_parent() { ::prctl(PR_SET_PDEATHSIG, SIGKILL); }

void stop_preempting_others() noexcept {
  const sched_param no_priority{};
  // A policy that the user chose stays.
  if (::sched_getscheduler(0) == SCHED_OTHER) ::sched_setscheduler(0, SCHED_BATCH, &no_priority);
}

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
