// A folder of checked files, which any process on the machine may write, read, damage or delete at any time.
// Nothing here throws: what cannot be trusted is not there.
//
// An entry is written under another name and renamed. It is never flushed to disk, so after a power cut it
// may hold anything, and each read checks the blocks that it gives. Reads are copies, since a mapped file
// that shrinks would raise SIGBUS.
#pragma once

#include <array>
#include <memory>
#include <vector>

#include "io/cache_budget.h"
#include "io/storage.h"

namespace onecopy::io {

// What an entry was made from, and its writer's own description of it.
struct EntryLabel {
  Version version;
  std::array<int32_t, 8> description;
};

class CacheEntry {
 public:
  static constexpr size_t kBlockBytes = size_t{64} << 10;

  [[nodiscard]] const EntryLabel& label() const { return header_.label; }
  [[nodiscard]] uint64_t size() const { return header_.size; }
  void prefetch() const { file_.prefetch(size()); }
  // Reads the blocks that hold the bytes from `begin` to `end`, each to its place in `whole`, which has room
  // for size(). False if one is damaged.
  [[nodiscard]] bool read(uint64_t begin, uint64_t end, uint8_t* whole) const noexcept {
    return read_blocks(begin, end, whole + begin / kBlockBytes * kBlockBytes);
  }
  // Does the same, but puts the first of those blocks at the start of `into`.
  [[nodiscard]] bool read_blocks(uint64_t begin, uint64_t end, uint8_t* into) const noexcept;

  explicit CacheEntry(std::string path) : file_(std::move(path)) {}

 private:
  friend class CacheSet;

  // The hash of each block follows it, and then the content.
  struct Header {
    uint64_t check;  // of the key, the rest of the header, and those hashes
    uint64_t size;
    EntryLabel label;
  };

  File file_;
  Header header_{};
  std::vector<uint64_t> hashes_;
};

class CacheSet {
 public:
  CacheSet(std::shared_ptr<CacheBudget> budget, const std::string& name)
      : budget_(std::move(budget)), folder_(budget_->folder_of(name)) {}

  // Tells whether the key has a file, which open() may still refuse.
  [[nodiscard]] bool has(const std::string& key) const noexcept;
  [[nodiscard]] std::unique_ptr<CacheEntry> open(const std::string& key) const noexcept;
  // Whether write() is worth the work of making its content.
  [[nodiscard]] bool accepts(const std::string& key, uint64_t bytes) const noexcept;
  // Of several writers of one key, the first goes on and the others leave it.
  void write(const std::string& key, const EntryLabel& label, Bytes content) const noexcept;

 private:
  [[nodiscard]] std::string path_of(const std::string& key) const;

  std::shared_ptr<CacheBudget> budget_;
  std::string folder_;
};

}  // namespace onecopy::io
