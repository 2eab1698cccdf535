// Huge pages, mremap, and advice that frees pages at once: POSIX promises none of them.
#include "os/mapping.h"

#include <sys/mman.h>

#include "os/error.h"

namespace onecopy {

Mapping::Mapping(size_t size) : size_(size) {
  if (size_ == 0) return;
  void* address = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (address == MAP_FAILED) fail_with_last_error(concat("a buffer of ", size_, " bytes"), "allocate it");
  ::madvise(address, size_, MADV_HUGEPAGE);
  data_ = static_cast<uint8_t*>(address);
}

void Mapping::grow(size_t size) {
  void* address = ::mremap(data_, size_, size, MREMAP_MAYMOVE);
  if (address == MAP_FAILED) fail_with_last_error(concat("a buffer of ", size, " bytes"), "allocate it");
  data_ = static_cast<uint8_t*>(address);
  size_ = size;
}

void Mapping::release_from(size_t offset) noexcept {
  if (offset < size_) ::madvise(data_ + offset, size_ - offset, MADV_DONTNEED);
}

bool can_discard_pages() noexcept { return true; }

void discard_pages(uint8_t* data, size_t size) noexcept { ::madvise(data, size, MADV_REMOVE); }

void discard_copies(uint8_t* data, size_t size) noexcept { ::madvise(data, size, MADV_DONTNEED); }

}  // namespace onecopy
