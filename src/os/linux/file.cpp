#include "os/file.h"

#include <fcntl.h>

namespace onecopy {

void File::prefetch() const noexcept { ::posix_fadvise(int(native_), 0, 0, POSIX_FADV_WILLNEED); }

}  // namespace onecopy
