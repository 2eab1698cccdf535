#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>

namespace onecopy {

using Bytes = std::span<const uint8_t>;

// An open file. Every failure throws an Error with the file's name and the system's reason.
class File {
 public:
  // Opens a regular file for reading. Pipes and devices are refused: they could block for ever.
  explicit File(std::string path);
  // Works on a duplicate of `descriptor`; `name` is for messages.
  File(int descriptor, std::string name);
  ~File();

  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  [[nodiscard]] int descriptor() const noexcept { return descriptor_; }
  [[nodiscard]] uint64_t size() const;

  // Fills `into`, or less of it at the end of the file. Any number of threads may read at once.
  [[nodiscard]] size_t read_at(uint64_t offset, std::span<uint8_t> into) const;
  void write_at(uint64_t offset, Bytes bytes) const;

 private:
  std::string name_;
  int descriptor_;
};

// Does nothing if it cannot.
void remove_file(const std::string& path) noexcept;

// Throws for the current errno: "<name>: cannot <action>: <reason>."
[[noreturn]] void fail_with_errno(const std::string& name, const char* action);

}  // namespace onecopy
