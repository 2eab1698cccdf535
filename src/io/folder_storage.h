#pragma once

#include "io/storage.h"

namespace onecopy::io {

// The path of a data set's file: its name as written, or else as Windows meant it.
std::string locate(const std::string& folder, std::string name);

// Returns kNoVersion for anything but a regular file that has been at rest for a moment.
Version version_of_file(const std::string& path);

class FolderStorage : public Storage {
 public:
  explicit FolderStorage(std::string folder) : folder_(std::move(folder)) {}

  [[nodiscard]] std::string path_of(const std::string& name) const override { return locate(folder_, name); }
  [[nodiscard]] Version version_of(const std::string& name) const override;
  Version read(const std::string& name, Buffer& content, SizeCheck check_size) const override;

 private:
  std::string folder_;
};

}  // namespace onecopy::io
