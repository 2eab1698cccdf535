#include "os/folder.h"

#include <dirent.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include <cerrno>
#include <memory>

#include "os/posix/status.h"

namespace onecopy {
namespace {

struct CloseFolder {
  void operator()(DIR* folder) const { ::closedir(folder); }
};

bool is_folder(DIR* parent, const dirent& entry) {
  if (entry.d_type != DT_LNK && entry.d_type != DT_UNKNOWN) return entry.d_type == DT_DIR;
  struct stat status{};
  const int descriptor = ::dirfd(parent);
  return descriptor >= 0 && ::fstatat(descriptor, entry.d_name, &status, 0) == 0 && S_ISDIR(status.st_mode);
}

}  // namespace

std::vector<FolderEntry> list_folder(const std::string& path) {
  const std::unique_ptr<DIR, CloseFolder> folder(::opendir(path.c_str()));
  if (!folder) fail_with_last_error(path, "list it");
  std::vector<FolderEntry> entries;
  while (true) {
    errno = 0;
    const dirent* entry = ::readdir(folder.get());
    if (entry == nullptr) break;
    if (entry->d_name[0] != '.') entries.push_back({entry->d_name, is_folder(folder.get(), *entry)});
  }
  if (errno != 0) fail_with_last_error(path, "list it");
  return entries;
}

FileStatus status_of(const std::string& path) {
  struct stat status{};
  if (::stat(path.c_str(), &status) != 0) return {};
  return to_status(status);
}

DiskSpace disk_space(const std::string& path) {
  struct statvfs disk{};
  if (::statvfs(path.c_str(), &disk) != 0) fail_with_last_error(path, "measure its disk");
  return {uint64_t{disk.f_blocks} * disk.f_frsize, uint64_t{disk.f_bavail} * disk.f_frsize, disk.f_files,
          disk.f_favail};
}

bool is_readable_file(const std::string& path) {
  return status_of(path).kind == FileStatus::Kind::kFile && ::access(path.c_str(), R_OK) == 0;
}

}  // namespace onecopy
