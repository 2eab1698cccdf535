// What the other files here have in common. Paths are UTF-8 everywhere else.
#pragma once

#ifndef NOMINMAX
#define NOMINMAX
#endif
#define WIN32_LEAN_AND_MEAN
#include <windows.h>

#include <memory>
#include <string>
#include <string_view>

#include "os/file.h"

namespace onecopy::win32 {

// Others may write, rename and delete a file that we have open, as on POSIX.
constexpr DWORD kShareAll = FILE_SHARE_READ | FILE_SHARE_WRITE | FILE_SHARE_DELETE;

struct Close {
  void operator()(HANDLE handle) const noexcept { ::CloseHandle(handle); }
};
using Handle = std::unique_ptr<void, Close>;

// NOLINTNEXTLINE(performance-no-int-to-ptr)
inline HANDLE handle_of(const File& file) { return reinterpret_cast<HANDLE>(file.native()); }

std::string to_utf8(std::wstring_view text);
std::wstring to_utf16(const std::string& text);

// Absolute, with backslashes.
std::wstring full_path(const std::string& path);
// Absolute, and with the prefix that lifts the limit of 260 characters.
std::wstring long_path(const std::string& path);

// Empty if it fails. It opens folders too.
Handle open(const std::string& path, DWORD access, DWORD disposition = OPEN_EXISTING);

// Unreachable if it fails.
FileStatus status_of(HANDLE handle);

}  // namespace onecopy::win32
