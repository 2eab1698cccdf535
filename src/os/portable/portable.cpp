// What src/os/linux/ does, with only the calls that macOS has too.
#include <sys/mman.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>
#include <utility>

#include "os/error.h"
#include "os/mapping.h"
#include "os/process.h"

namespace onecopy {

void File::prefetch(uint64_t /*offset*/) const noexcept {}

Mapping::Mapping(size_t size) : size_(size) {
  if (size_ == 0) return;
  void* address = ::mmap(nullptr, size_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
  if (address == MAP_FAILED) fail_with_last_error(concat("a buffer of ", size_, " bytes"), "allocate it");
  data_ = static_cast<uint8_t*>(address);
}

void Mapping::grow(size_t size) {
  Mapping larger(size);
  std::swap(data_, larger.data_);
  std::swap(size_, larger.size_);
}

void Mapping::release_from(size_t offset) noexcept {
  if (offset < size_) ::madvise(data_ + offset, size_ - offset, MADV_FREE);
}

bool can_discard_pages() noexcept { return false; }
void discard_pages(uint8_t* /*data*/, size_t /*size*/) noexcept {}
void discard_copies(uint8_t* /*data*/, size_t /*size*/) noexcept {}

// A thread of Python's could not run while the worker is stuck in native code that holds the GIL.
void die_with_parent() {
  std::thread([parent = ::getppid()] {
    sigset_t all;
    sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, nullptr);
    while (::getppid() == parent) std::this_thread::sleep_for(std::chrono::milliseconds(100));
    ::kill(::getpid(), SIGKILL);
  }).detach();
}

void stop_preempting_others() noexcept {}
void keep_freed_memory(int /*bytes*/) {}
void return_freed_memory() {}

}  // namespace onecopy
