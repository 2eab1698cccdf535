#include "os/windows/win32.h"

#include <array>

#include "os/error.h"

namespace onecopy::win32 {
namespace {

// Windows counts in tenths of a microsecond since 1601.
int64_t unix_nanoseconds(LARGE_INTEGER time) {
  return int64_t((uint64_t(time.QuadPart) - 116'444'736'000'000'000) * 100);
}

uint64_t joined(DWORD high, DWORD low) { return uint64_t{high} << 32 | low; }

}  // namespace

std::wstring to_utf16(const std::string& text) {
  std::wstring wide(text.size(), L'\0');
  wide.resize(
      ::MultiByteToWideChar(CP_UTF8, 0, text.data(), int(text.size()), wide.data(), int(wide.size())));
  return wide;
}

std::string to_utf8(std::wstring_view text) {
  std::string bytes(3 * text.size(), '\0');
  bytes.resize(::WideCharToMultiByte(CP_UTF8, 0, text.data(), int(text.size()), bytes.data(),
                                     int(bytes.size()), nullptr, nullptr));
  return bytes;
}

std::wstring full_path(const std::string& path) {
  const std::wstring given = to_utf16(path);
  std::wstring full(::GetFullPathNameW(given.c_str(), 0, nullptr, nullptr), L'\0');
  full.resize(::GetFullPathNameW(given.c_str(), DWORD(full.size()), full.data(), nullptr));
  return full;
}

std::wstring long_path(const std::string& path) {
  // The prefix turns off all tidying, so slashes and dots are dealt with first.
  std::wstring full = full_path(path);
  if (full.empty() || full.starts_with(LR"(\\?\)") || full.starts_with(LR"(\\.\)")) return full;
  return full.starts_with(LR"(\\)") ? LR"(\\?\UNC)" + full.substr(1) : LR"(\\?\)" + full;
}

Handle open(const std::string& path, DWORD access, DWORD disposition) {
  HANDLE handle = ::CreateFileW(long_path(path).c_str(), access, kShareAll, nullptr, disposition,
                                FILE_FLAG_BACKUP_SEMANTICS, nullptr);
  return Handle(handle == INVALID_HANDLE_VALUE ? nullptr : handle);
}

FileStatus status_of(HANDLE handle) {
  using Kind = FileStatus::Kind;
  if (::GetFileType(handle) != FILE_TYPE_DISK) return {.kind = Kind::kOther};
  BY_HANDLE_FILE_INFORMATION file{};
  FILE_BASIC_INFO times{};
  if (::GetFileInformationByHandle(handle, &file) == 0 ||
      ::GetFileInformationByHandleEx(handle, FileBasicInfo, &times, sizeof times) == 0)
    return {};
  const bool has_change_time = times.ChangeTime.QuadPart != 0;  // FAT and exFAT keep none
  return {.kind = (file.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0 ? Kind::kFolder : Kind::kFile,
          .device = file.dwVolumeSerialNumber,
          .inode = joined(file.nFileIndexHigh, file.nFileIndexLow),
          .size = int64_t(joined(file.nFileSizeHigh, file.nFileSizeLow)),
          .modified = unix_nanoseconds(times.LastWriteTime),
          .changed = unix_nanoseconds(has_change_time ? times.ChangeTime : times.LastWriteTime)};
}

}  // namespace onecopy::win32

namespace onecopy {

void fail_with_last_error(const std::string& name, const char* action) {
  const DWORD code = ::GetLastError();
  std::array<wchar_t, 512> text{};
  const DWORD flags =
      FORMAT_MESSAGE_FROM_SYSTEM | FORMAT_MESSAGE_IGNORE_INSERTS | FORMAT_MESSAGE_MAX_WIDTH_MASK;
  const DWORD length = ::FormatMessageW(flags, nullptr, code, 0, text.data(), DWORD(text.size()), nullptr);
  std::string reason = win32::to_utf8({text.data(), length});
  reason.erase(reason.find_last_not_of(". \r\n") + 1);
  const bool is_missing =
      code == ERROR_FILE_NOT_FOUND || code == ERROR_PATH_NOT_FOUND || code == ERROR_INVALID_NAME;
  fail(is_missing ? Fault::kMissingFile : Fault::kSystem, name, ": cannot ", action, ": ",
       is_missing ? "No such file or directory" : concat(reason, " (error ", code, ")"), ".");
}

}  // namespace onecopy
