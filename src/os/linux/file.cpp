#include "os/file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

// The wheels are built against glibc 2.17, whose headers are older than this call.
#if !defined(SYS_preadv2) && defined(__x86_64__)
#define SYS_preadv2 327
#elif !defined(SYS_preadv2) && defined(__aarch64__)
#define SYS_preadv2 286
#endif

namespace onecopy {

// The advice costs a look at every page, which is a tenth of reading them.
void File::prefetch(uint64_t offset) const noexcept {
  uint8_t byte = 0;
  const iovec into{&byte, 1};
  constexpr long kNoWait = 8;  // RWF_NOWAIT
  if (::syscall(SYS_preadv2, native_, &into, 1L, offset, 0L, kNoWait) != 1)
    ::posix_fadvise(int(native_), 0, 0, POSIX_FADV_WILLNEED);
}

}  // namespace onecopy
