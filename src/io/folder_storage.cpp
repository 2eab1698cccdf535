#include "io/folder_storage.h"

#include <algorithm>
#include <array>
#include <chrono>

#include "os/folder.h"
#include "store/hash.h"

namespace onecopy::io {
namespace {

// File times tick coarsely, so a young file could change again and keep its times.
bool is_settled(const FileStatus& status) {
  using namespace std::chrono;
  const nanoseconds changed(status.changed);
  const bool has_whole_seconds = changed % seconds(1) == nanoseconds(0);
  return abs(system_clock::now().time_since_epoch() - changed) > milliseconds(has_whole_seconds ? 2100 : 50);
}

// Without the device, whose number may be another after a restart.
Version version_in(const FileStatus& status) {
  if (status.kind != FileStatus::Kind::kFile || !is_settled(status)) return kNoVersion;
  const std::array<int64_t, 4> stamp{int64_t(status.inode), status.size, status.modified, status.changed};
  return store::hash64(bytes_of(stamp));
}

}  // namespace

std::string locate(const std::string& folder, std::string name) {
  const auto joined = [&] {
    if (is_absolute(name)) return name;
    return folder.ends_with('/') ? folder + name : folder + '/' + name;
  };
  if (name.find('\\') != std::string::npos && !is_readable_file(joined()))
    std::ranges::replace(name, '\\', '/');
  return joined();
}

Version version_of_file(const std::string& path) { return version_in(status_of(path)); }

Version FolderStorage::version_of(const std::string& name) const { return version_of_file(path_of(name)); }

Version FolderStorage::read(const std::string& name, Buffer& content, SizeCheck check_size) const {
  const File file(path_of(name));
  const FileStatus before = file.status();
  const Version version = version_in(before);
  check_size(before.size);
  content.resize(0);
  content.extend(file.read_at(0, {content.room(before.size), size_t(before.size)}));
  return version == version_in(file.status()) ? version : kNoVersion;
}

}  // namespace onecopy::io
