#include "os/folder.h"

#include <memory>

#include "os/windows/win32.h"

namespace onecopy {
namespace {

struct EndSearch {
  void operator()(HANDLE search) const noexcept { ::FindClose(search); }
};

}  // namespace

std::vector<FolderEntry> list_folder(const std::string& path) {
  const std::wstring pattern = win32::long_path(path + "/*");
  WIN32_FIND_DATAW entry{};
  HANDLE first = ::FindFirstFileExW(pattern.c_str(), FindExInfoBasic, &entry, FindExSearchNameMatch, nullptr,
                                    FIND_FIRST_EX_LARGE_FETCH);
  if (first == INVALID_HANDLE_VALUE) fail_with_last_error(path, "list it");
  const std::unique_ptr<void, EndSearch> search(first);
  std::vector<FolderEntry> entries;
  for (bool has_more = true; has_more; has_more = ::FindNextFileW(first, &entry) != 0) {
    if (entry.cFileName[0] == L'.') continue;
    entries.push_back(
        {win32::to_utf8(entry.cFileName), (entry.dwFileAttributes & FILE_ATTRIBUTE_DIRECTORY) != 0});
  }
  if (::GetLastError() != ERROR_NO_MORE_FILES) fail_with_last_error(path, "list it");
  return entries;
}

// From the open file: the size and times in a folder's listing may be out of date.
FileStatus status_of(const std::string& path) {
  const win32::Handle handle = win32::open(path, FILE_READ_ATTRIBUTES);
  return handle ? win32::status_of(handle.get()) : FileStatus{};
}

DiskSpace disk_space(const std::string& path) {
  const std::wstring folder = win32::long_path(path + '/');
  ULARGE_INTEGER free{};
  ULARGE_INTEGER total{};
  if (::GetDiskFreeSpaceExW(folder.c_str(), &free, &total, nullptr) == 0)
    fail_with_last_error(path, "measure its disk");
  return {total.QuadPart, free.QuadPart};
}

bool is_readable_file(const std::string& path) {
  const win32::Handle handle = win32::open(path, GENERIC_READ);
  return handle && win32::status_of(handle.get()).kind == FileStatus::Kind::kFile;
}

}  // namespace onecopy
