#include "os/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <cstdio>
#include <system_error>
#include <utility>

#include "os/error.h"
#include "os/posix/status.h"

namespace onecopy {
namespace {

int flags_of(File::Mode mode) {
  if (mode == File::kRead) return O_RDONLY;
  return O_WRONLY | O_CREAT | O_NOFOLLOW | (mode == File::kAppend ? O_APPEND : O_EXCL);
}

}  // namespace

void fail_with_last_error(const std::string& name, const char* action) {
  const int code = errno;
  fail(code == ENOENT ? Fault::kMissingFile : Fault::kSystem, name, ": cannot ", action, ": ",
       std::generic_category().message(code), ".");
}

bool is_absolute(std::string_view path) noexcept { return path.starts_with('/'); }

void remove_file(const std::string& path) noexcept { ::unlink(path.c_str()); }

void replace_file(const std::string& from, const std::string& to) {
  if (::rename(from.c_str(), to.c_str()) != 0) fail_with_last_error(to, "write it");
}

File::File(std::string path, Mode mode)
    : name_(std::move(path)), native_(::open(name_.c_str(), flags_of(mode) | O_CLOEXEC | O_NONBLOCK, 0600)) {
  if (native_ < 0) fail_with_last_error(name_, "open it");
  struct stat status{};
  if (::fstat(int(native_), &status) != 0 || !S_ISREG(status.st_mode)) {
    ::close(int(native_));
    fail(Fault::kSystem, name_, ": expected a file, found a folder, pipe or device.");
  }
}

File::File(int descriptor, std::string name)
    : name_(std::move(name)), native_(::fcntl(descriptor, F_DUPFD_CLOEXEC, 0)) {
  if (native_ < 0) fail_with_last_error(name_, "use it");
}

File::~File() { ::close(int(native_)); }

FileStatus File::status() const {
  struct stat status{};
  if (::fstat(int(native_), &status) != 0) fail_with_last_error(name_, "read its size");
  return to_status(status);
}

size_t File::read_at(uint64_t offset, std::span<uint8_t> into) const {
  size_t done = 0;
  while (done < into.size()) {
    const ssize_t count = ::pread(int(native_), &into[done], into.size() - done, off_t(offset + done));
    if (count == 0) break;
    if (count > 0) {
      done += count;
    } else if (errno != EINTR) {
      fail_with_last_error(name_, "read it");
    }
  }
  return done;
}

void File::write_at(uint64_t offset, Bytes bytes) const {
  size_t done = 0;
  while (done < bytes.size()) {
    const ssize_t count = ::pwrite(int(native_), &bytes[done], bytes.size() - done, off_t(offset + done));
    if (count >= 0) {
      done += count;
    } else if (errno != EINTR) {
      fail_with_last_error(name_, "write it");
    }
  }
}

void File::append(Bytes bytes) const {
  while (!bytes.empty()) {
    const ssize_t count = ::write(int(native_), bytes.data(), bytes.size());
    if (count < 0 && errno != EINTR) fail_with_last_error(name_, "write it");
    if (count > 0) bytes = bytes.subspan(count);
  }
}

}  // namespace onecopy
