// Preloaded into a process, this makes /dev/shm act as a full one does for any file over 1 MiB:
// the file can be made and mapped, and writing to its pages is a bus error.
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

bool is_too_large(int descriptor, size_t size) {
  struct stat file{};
  struct stat folder{};
  return size > size_t{1} << 20 && fstat(descriptor, &file) == 0 && stat("/dev/shm", &folder) == 0 &&
         file.st_dev == folder.st_dev;
}

}  // namespace

// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
extern "C" void* mmap(void* at, size_t size, int access, int flags, int descriptor, off_t offset) noexcept {
  if (is_too_large(descriptor, size)) {
    static const int empty = memfd_create("full", MFD_CLOEXEC);  // it has no page to write to
    descriptor = empty;
  }
  return reinterpret_cast<void*>(syscall(SYS_mmap, at, size, access, flags, descriptor, offset));
}

extern "C" void* mmap64(void* at, size_t size, int access, int flags, int descriptor,
                        off64_t offset) noexcept {
  return mmap(at, size, access, flags, descriptor, offset);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name, performance-no-int-to-ptr)
