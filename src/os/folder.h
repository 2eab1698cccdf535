// Folders, and what the file system knows of a file without opening it. Links are followed.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace onecopy {

struct FolderEntry {
  std::string name;
  bool is_folder;
};

// In no order, and without hidden names, which start with a dot. Throws an Error that names the folder.
std::vector<FolderEntry> list_folder(const std::string& path);

struct FileStatus {
  enum class Kind : uint8_t { kUnreachable, kFile, kFolder, kOther };

  Kind kind = Kind::kUnreachable;
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // in nanoseconds; a program can set it back
  int64_t changed = 0;   // likewise, but only the system sets it
};

FileStatus status_of(const std::string& path);

// Whether it is a regular file that this user may read. If reading one fails, the cause may pass.
bool is_readable_file(const std::string& path);

}  // namespace onecopy
