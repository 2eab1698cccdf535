// Preloaded into a process, this makes /dev/shm act as a full one does for any file over 1 MiB:
// sizing the file succeeds, and writing to its pages is a bus error.
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

bool is_too_large(int descriptor, off_t size) {
  struct stat file{};
  struct stat folder{};
  return size > off_t{1} << 20 && fstat(descriptor, &file) == 0 && stat("/dev/shm", &folder) == 0 &&
         file.st_dev == folder.st_dev;
}

}  // namespace

// The parameters have other names in libc's own declarations.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)
extern "C" int ftruncate(int descriptor, off_t size) noexcept {
  return is_too_large(descriptor, size) ? 0 : int(syscall(SYS_ftruncate, descriptor, size));
}

extern "C" int ftruncate64(int descriptor, off64_t size) noexcept { return ftruncate(descriptor, size); }
// NOLINTEND(readability-inconsistent-declaration-parameter-name)
