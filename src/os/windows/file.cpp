#include "os/file.h"

#include <algorithm>
#include <utility>

#include "os/error.h"
#include "os/windows/win32.h"

namespace onecopy {
namespace {

constexpr size_t kMostAtOnce = size_t{1} << 30;  // a count has 32 bits

OVERLAPPED position(uint64_t offset) {
  OVERLAPPED place{};
  place.Offset = DWORD(offset);
  place.OffsetHigh = DWORD(offset >> 32);
  return place;
}

// A descriptor has a meaning only to the C runtime that made it. Python's is the Universal one, and this
// module may be linked to another.
HANDLE handle_of_python(int descriptor) {
  using Lookup = HANDLE (*)(int);
  static const auto lookup = reinterpret_cast<Lookup>(
      reinterpret_cast<void (*)()>(::GetProcAddress(::GetModuleHandleW(L"ucrtbase.dll"), "_get_osfhandle")));
  return lookup(descriptor);
}

win32::Handle open_for(const std::string& path, File::Mode mode) {
  if (mode == File::kRead) return win32::open(path, GENERIC_READ);
  if (mode == File::kCreateNew) return win32::open(path, GENERIC_WRITE | FILE_READ_ATTRIBUTES, CREATE_NEW);
  return win32::open(path, FILE_APPEND_DATA | FILE_READ_ATTRIBUTES, OPEN_ALWAYS);
}

}  // namespace

bool is_absolute(std::string_view path) noexcept {
  return path.starts_with('/') || path.starts_with('\\') || (path.size() > 1 && path[1] == ':');
}

void remove_file(const std::string& path) noexcept { ::DeleteFileW(win32::long_path(path).c_str()); }

void replace_file(const std::string& from, const std::string& to) {
  const std::wstring source = win32::long_path(from);
  const std::wstring target = win32::long_path(to);
  if (::MoveFileExW(source.c_str(), target.c_str(), MOVEFILE_REPLACE_EXISTING) != 0) return;
  // Windows does not replace a file that is open, but it does rename one, and deletes it once it is closed.
  const std::wstring aside = source + L"-" + std::to_wstring(::GetCurrentThreadId()) + L".part";
  if (::MoveFileExW(target.c_str(), aside.c_str(), MOVEFILE_REPLACE_EXISTING) != 0)
    ::DeleteFileW(aside.c_str());
  if (::MoveFileExW(source.c_str(), target.c_str(), 0) == 0 && ::GetLastError() != ERROR_ALREADY_EXISTS)
    fail_with_last_error(to, "write it");
  ::DeleteFileW(source.c_str());  // which is still there if another writer came between
}

File::File(std::string path, Mode mode) : name_(std::move(path)) {
  win32::Handle handle = open_for(name_, mode);
  if (!handle) fail_with_last_error(name_, "open it");
  if (win32::status_of(handle.get()).kind != FileStatus::Kind::kFile)
    fail(Fault::kSystem, name_, ": expected a file, found a folder, pipe or device.");
  native_ = reinterpret_cast<intptr_t>(handle.release());
}

File::File(int descriptor, std::string name) : name_(std::move(name)) {
  HANDLE process = ::GetCurrentProcess();
  HANDLE copy = nullptr;
  if (::DuplicateHandle(process, handle_of_python(descriptor), process, &copy, 0, FALSE,
                        DUPLICATE_SAME_ACCESS) == 0)
    fail_with_last_error(name_, "use it");
  native_ = reinterpret_cast<intptr_t>(copy);
}

File::~File() { ::CloseHandle(win32::handle_of(*this)); }

FileStatus File::status() const {
  const FileStatus status = win32::status_of(win32::handle_of(*this));
  if (status.kind == FileStatus::Kind::kUnreachable) fail_with_last_error(name_, "read its size");
  return status;
}

size_t File::read_at(uint64_t offset, std::span<uint8_t> into) const {
  size_t done = 0;
  while (done < into.size()) {
    OVERLAPPED place = position(offset + done);
    const auto wanted = DWORD(std::min(into.size() - done, kMostAtOnce));
    DWORD count = 0;
    if (::ReadFile(win32::handle_of(*this), &into[done], wanted, &count, &place) == 0 &&
        ::GetLastError() != ERROR_HANDLE_EOF)
      fail_with_last_error(name_, "read it");
    if (count == 0) break;
    done += count;
  }
  return done;
}

void File::write_at(uint64_t offset, Bytes bytes) const {
  for (size_t done = 0; done < bytes.size();) {
    OVERLAPPED place = position(offset + done);
    const auto wanted = DWORD(std::min(bytes.size() - done, kMostAtOnce));
    DWORD count = 0;
    if (::WriteFile(win32::handle_of(*this), &bytes[done], wanted, &count, &place) == 0)
      fail_with_last_error(name_, "write it");
    done += count;
  }
}

void File::append(Bytes bytes) const {
  while (!bytes.empty()) {
    const auto wanted = DWORD(std::min(bytes.size(), kMostAtOnce));
    DWORD count = 0;
    if (::WriteFile(win32::handle_of(*this), bytes.data(), wanted, &count, nullptr) == 0)
      fail_with_last_error(name_, "write it");
    bytes = bytes.subspan(count);
  }
}

void File::prefetch(uint64_t /*offset*/) const noexcept {}

}  // namespace onecopy
