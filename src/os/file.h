#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace onecopy {

using Bytes = std::span<const uint8_t>;

struct FileStatus {
  enum class Kind : uint8_t { kUnreachable, kFile, kFolder, kOther };

  Kind kind = Kind::kUnreachable;
  uint64_t device = 0;
  uint64_t inode = 0;
  int64_t size = 0;
  int64_t modified = 0;  // in nanoseconds; a program can set it back
  int64_t changed = 0;   // likewise, but only the system sets it
};

// An open file. Every failure throws an Error with the file's name and the system's reason.
class File {
 public:
  // The last two are for writing, by this user alone. kAppend makes the file if need be.
  enum Mode : uint8_t { kRead, kCreateNew, kAppend };

  // Opens a regular file. Pipes and devices are refused: they could block for ever.
  explicit File(std::string path, Mode mode = kRead);
  // Works on a duplicate of `descriptor`; `name` is for messages.
  File(int descriptor, std::string name);
  ~File();

  File(const File&) = delete;
  File& operator=(const File&) = delete;

  [[nodiscard]] const std::string& name() const noexcept { return name_; }
  // A descriptor, or on Windows a handle.
  [[nodiscard]] intptr_t native() const noexcept { return native_; }
  [[nodiscard]] FileStatus status() const;
  [[nodiscard]] uint64_t size() const { return status().size; }

  // Fills `into`, or less of it at the end of the file. Any number of threads may read at once.
  [[nodiscard]] size_t read_at(uint64_t offset, std::span<uint8_t> into) const;
  void write_at(uint64_t offset, Bytes bytes) const;
  // For kAppend. Any number of processes may append at once.
  void append(Bytes bytes) const;
  // Starts to bring the file into memory, and does not wait for that. If the byte at `offset` is there
  // already, it takes the rest to be there too.
  void prefetch(uint64_t offset) const noexcept;

 private:
  std::string name_;
  intptr_t native_;
};

// A reader finds the old file or the new one. On Windows it may find none, if the old one is open.
void replace_file(const std::string& from, const std::string& to);

// Does nothing if it cannot.
void remove_file(const std::string& path) noexcept;

// Whether it starts with a slash, or on Windows with a backslash or a drive.
bool is_absolute(std::string_view path) noexcept;

// Throws for the system call that failed last: "<name>: cannot <action>: <reason>."
[[noreturn]] void fail_with_last_error(const std::string& name, const char* action);

}  // namespace onecopy
