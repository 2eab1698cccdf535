#pragma once

#include <string>

#include "os/buffer.h"

namespace onecopy::io {

// Changes whenever a file's content does.
using Version = uint64_t;
// Of a file that could change unnoticed, so that nothing made from it may be kept.
inline constexpr Version kNoVersion = 0;

// Throws for a file that is too large, before any memory is spent on it.
using SizeCheck = void (*)(uint64_t bytes);

// A data set's files, by the names that its records give. Any number of threads may call.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() = default;

  // For people: it has no query and no credential.
  [[nodiscard]] virtual std::string path_of(const std::string& name) const = 0;
  [[nodiscard]] virtual Version version_of(const std::string& name) const = 0;
  // Replaces `content`, and gives the version of just that content.
  virtual Version read(const std::string& name, Buffer& content, SizeCheck check_size) const = 0;
};

}  // namespace onecopy::io
