#include "os/mapping.h"

#include <sys/mman.h>

#include "os/error.h"

namespace onecopy {

Mapping::Mapping(const File& file, Access access) : size_(file.size()) {
  if (size_ == 0) return;
  void* address =
      ::mmap(nullptr, size_, access == kReadOnly ? PROT_READ : PROT_READ | PROT_WRITE,
             access == kCopyOnWrite ? MAP_PRIVATE | MAP_NORESERVE : MAP_SHARED, int(file.native()), 0);
  if (address == MAP_FAILED) fail_with_last_error(file.name(), "map it");
  data_ = static_cast<uint8_t*>(address);
}

Mapping::~Mapping() {
  if (data_ != nullptr) ::munmap(data_, size_);
}

}  // namespace onecopy
