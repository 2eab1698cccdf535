#include "os/file.h"

#include <fcntl.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

namespace onecopy {

// The advice costs a look at every page, which is a tenth of reading them.
void File::prefetch(uint64_t offset) const noexcept {
  uint8_t byte = 0;
  const iovec into{&byte, 1};
  // The oldest glibc that the wheels serve has no wrapper for this call.
  if (::syscall(SYS_preadv2, native_, &into, 1L, offset, 0L, long{RWF_NOWAIT}) != 1)
    ::posix_fadvise(int(native_), 0, 0, POSIX_FADV_WILLNEED);
}

}  // namespace onecopy
