#include "os/mapping.h"

#include <utility>

#include "os/error.h"
#include "os/windows/win32.h"

namespace onecopy {

Mapping::Mapping(const File& file, Access access) : size_(file.size()) {
  if (size_ == 0) return;
  const DWORD protection = access == kShared ? PAGE_READWRITE : PAGE_READONLY;
  const win32::Handle section(
      ::CreateFileMappingW(win32::handle_of(file), nullptr, protection, 0, 0, nullptr));
  if (!section) fail_with_last_error(file.name(), "map it");
  const DWORD for_writing = access == kShared ? FILE_MAP_WRITE : FILE_MAP_COPY;
  const DWORD rights = access == kReadOnly ? FILE_MAP_READ : for_writing;
  data_ = static_cast<uint8_t*>(::MapViewOfFile(section.get(), rights, 0, 0, size_));
  if (data_ == nullptr) fail_with_last_error(file.name(), "map it");
}

Mapping::Mapping(size_t size) : size_(size) {
  if (size_ == 0) return;
  data_ = static_cast<uint8_t*>(::VirtualAlloc(nullptr, size_, MEM_RESERVE | MEM_COMMIT, PAGE_READWRITE));
  if (data_ == nullptr) fail_with_last_error(concat("a buffer of ", size_, " bytes"), "allocate it");
}

Mapping::~Mapping() {
  MEMORY_BASIC_INFORMATION region{};
  if (data_ == nullptr || ::VirtualQuery(data_, &region, sizeof region) == 0) return;
  if (region.Type == MEM_PRIVATE) {
    ::VirtualFree(data_, 0, MEM_RELEASE);
  } else {
    ::UnmapViewOfFile(data_);
  }
}

void Mapping::grow(size_t size) {
  Mapping larger(size);
  std::swap(data_, larger.data_);
  std::swap(size_, larger.size_);
}

void Mapping::release_from(size_t offset) noexcept {
  if (offset < size_) ::VirtualAlloc(data_ + offset, size_ - offset, MEM_RESET, PAGE_READWRITE);
}

bool can_discard_pages() noexcept { return false; }
void discard_pages(uint8_t* /*data*/, size_t /*size*/) noexcept {}
void discard_copies(uint8_t* /*data*/, size_t /*size*/) noexcept {}

}  // namespace onecopy
