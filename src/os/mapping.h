#pragma once

#include <cstddef>
#include <cstdint>

#include "os/file.h"

namespace onecopy {

// A range of mapped memory, released with this object.
class Mapping {
 public:
  enum Access : uint8_t { kReadOnly, kShared, kCopyOnWrite };

  // The whole file, sharing its pages with every other process that maps it.
  // Replace a mapped file by rename only: reading past the end of a truncated one raises SIGBUS.
  explicit Mapping(const File& file, Access access = kReadOnly);
  // Private, writable memory, in huge pages where the system has them.
  explicit Mapping(size_t size);
  ~Mapping();

  Mapping(const Mapping&) = delete;
  Mapping& operator=(const Mapping&) = delete;

  // For private memory, whose content may be lost. On Linux it keeps the pages that it has.
  void grow(size_t size);
  // For private memory. Frees the pages from `offset` on, a multiple of the page size.
  void release_from(size_t offset) noexcept;

  [[nodiscard]] uint8_t* data() const noexcept { return data_; }
  [[nodiscard]] size_t size() const noexcept { return size_; }

 private:
  uint8_t* data_ = nullptr;
  size_t size_;
};

// Whether the next two do anything. Only Linux has them.
bool can_discard_pages() noexcept;
// Frees the pages of a shared mapping, for every process that has it. They read as zeros afterwards.
void discard_pages(uint8_t* data, size_t size) noexcept;
// Undoes the writes to a copy-on-write mapping, which then shows its file again.
void discard_copies(uint8_t* data, size_t size) noexcept;

}  // namespace onecopy
