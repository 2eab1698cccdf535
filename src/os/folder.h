// Folders, and what the file system knows of a file without opening it. Links are followed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "os/file.h"

namespace onecopy {

struct FolderEntry {
  std::string name;
  bool is_folder;
};

// In no order, and without hidden names, which start with a dot. Throws an Error that names the folder.
std::vector<FolderEntry> list_folder(const std::string& path);

FileStatus status_of(const std::string& path);

// Whether it is a regular file that this user may read. If reading one fails, the cause may pass.
bool is_readable_file(const std::string& path);

struct DiskSpace {
  uint64_t total;
  uint64_t free;  // to this user
  // Both are 0 where the file system sets no limit on the number of files.
  uint64_t total_inodes = 0;
  uint64_t free_inodes = 0;
};

DiskSpace disk_space(const std::string& path);

}  // namespace onecopy
