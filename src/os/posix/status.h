#pragma once

#include <sys/stat.h>

#include "os/file.h"

namespace onecopy {

inline FileStatus to_status(const struct stat& status) {
  using Kind = FileStatus::Kind;
  const auto nanoseconds_of = [](const timespec& time) {
    return int64_t(uint64_t(time.tv_sec) * 1'000'000'000 + uint64_t(time.tv_nsec));
  };
  const Kind other = S_ISDIR(status.st_mode) ? Kind::kFolder : Kind::kOther;
  return {.kind = S_ISREG(status.st_mode) ? Kind::kFile : other,
          .device = status.st_dev,
          .inode = status.st_ino,
          .size = status.st_size,
          .modified = nanoseconds_of(status.st_mtim),
          .changed = nanoseconds_of(status.st_ctim)};
}

}  // namespace onecopy
