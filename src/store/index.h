#pragma once

#include <cstdint>
#include <deque>
#include <span>
#include <string_view>

#include "os/buffer.h"
#include "store/cursor.h"
#include "store/hash.h"
#include "store/pieces.h"

namespace onecopy::store {

// Gathers the keys of a table's rows, and lays them out as an index block.
class IndexBuilder {
 public:
  void add(KeyDigest key, uint32_t row) {
    all_integers_ &= key.is_integer;
    ++row_count_;
    if (!runs_.empty() && runs_.back().digest == key.bits &&
        runs_.back().first + runs_.back().length == row) {
      ++runs_.back().length;
    } else {
      runs_.push_back({key.bits, row, 1});
    }
  }
  Buffer finish(std::string_view field);

 private:
  // Neighbouring rows with one key, as the frames of a video are.
  struct Run {
    uint64_t digest;
    uint32_t first;
    uint32_t length;
  };

  void sort_into(std::span<Run> sorted);

  std::deque<Run> runs_;
  size_t row_count_ = 0;
  bool all_integers_ = true;
};

// Finds rows by key, in place. Valid while its store lives.
class Index {
 public:
  // The block must be at a multiple of 8 bytes.
  Index(const Pieces& pieces, uint32_t table_rows);

  [[nodiscard]] std::string_view field() const { return field_; }
  [[nodiscard]] size_t key_count() const { return digests_.size(); }
  [[nodiscard]] size_t row_count() const { return rows_.size(); }
  [[nodiscard]] bool all_integers() const { return all_integers_; }

  // The rows whose key has this digest, in order. Unless is_exact, the caller compares the keys.
  [[nodiscard]] std::span<const uint32_t> find(KeyDigest key) const;
  // In ascending order. It checks them all, so keep the result.
  [[nodiscard]] std::span<const uint64_t> digests() const { return checked(digests_, 0, digests_.size()); }
  // By position among the digests.
  [[nodiscard]] std::span<const uint32_t> rows_at(size_t position) const;
  [[nodiscard]] bool is_exact(KeyDigest key) const { return all_integers_ && key.is_integer; }

 private:
  // Every read of the arrays goes through this.
  template <typename T>
  [[nodiscard]] std::span<const T> checked(std::span<const T> array, size_t start, size_t count) const {
    if (start > array.size() || count > array.size() - start) malformed();
    const auto part = array.subspan(start, count);
    pieces_.check({reinterpret_cast<const uint8_t*>(part.data()), part.size_bytes()});
    return part;
  }
  [[noreturn]] void malformed() const { Cursor(pieces_.block, pieces_.store).malformed(); }

  Pieces pieces_;
  uint32_t table_rows_;
  std::string_view field_;
  bool all_integers_;
  uint32_t bucket_bits_;
  std::span<const uint64_t> digests_;
  std::span<const uint32_t> bucket_starts_;
  std::span<const uint32_t> row_starts_;
  std::span<const uint32_t> rows_;
};

}  // namespace onecopy::store
