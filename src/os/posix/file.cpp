#include "os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <system_error>
#include <utility>

#include "os/error.h"

namespace onecopy {

void fail_with_errno(const std::string& name, const char* action) {
  const int code = errno;
  fail(code == ENOENT ? Fault::kMissingFile : Fault::kSystem, name, ": cannot ", action, ": ",
       std::generic_category().message(code), ".");
}

void remove_file(const std::string& path) noexcept { ::unlink(path.c_str()); }

File::File(std::string path)
    : name_(std::move(path)), descriptor_(::open(name_.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK)) {
  if (descriptor_ < 0) fail_with_errno(name_, "open it");
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(descriptor_);
    fail(Fault::kSystem, name_, ": expected a file, found a folder, pipe or device.");
  }
}

File::File(int descriptor, std::string name)
    : name_(std::move(name)), descriptor_(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) {
  if (descriptor_ < 0) fail_with_errno(name_, "use it");
}

File::~File() { ::close(descriptor_); }

uint64_t File::size() const {
  struct stat status{};
  if (::fstat(descriptor_, &status) != 0) fail_with_errno(name_, "read its size");
  return status.st_size;
}

size_t File::read_at(uint64_t offset, std::span<uint8_t> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = ::pread(descriptor_, &into[done], into.size() - done, off_t(offset + done));
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      fail_with_errno(name_, "read it");
    }
  }
  return done;
}

void File::write_at(uint64_t offset, Bytes bytes) const {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = ::pwrite(descriptor_, &bytes[done], bytes.size() - done, off_t(offset + done));
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      fail_with_errno(name_, "write it");
    }
  }
}

}  // namespace onecopy
