#pragma once

#include <sys/stat.h>

#include "os/file.h"

namespace onecopy {

inline FileStatus to_status(const struct stat& status) {
  using Kind = FileStatus::Kind;
  const auto nanoseconds_of = [](const timespec& time) {
    return int64_t(uint64_t(time.tv_sec) * 1'000'000'000 + uint64_t(time.tv_nsec));
  };
#ifdef __APPLE__
  const timespec& modified = status.st_mtimespec;
  const timespec& changed = status.st_ctimespec;
#else
  const timespec& modified = status.st_mtim;
  const timespec& changed = status.st_ctim;
#endif
  const Kind other = S_ISDIR(status.st_mode) ? Kind::kFolder : Kind::kOther;
  return {.kind = S_ISREG(status.st_mode) ? Kind::kFile : other,
          .device = uint64_t(status.st_dev),
          .inode = status.st_ino,
          .size = status.st_size,
          .modified = nanoseconds_of(modified),
          .changed = nanoseconds_of(changed)};
}

}  // namespace onecopy
