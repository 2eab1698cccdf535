#pragma once

#include <atomic>
#include <chrono>
#include <set>
#include <string>

namespace onecopy::io {

// How much one pipeline may add to a cache, which has a folder for each set of entries. In each, the length
// of the file "tally" counts the pages in use, and every writer appends to it. So there is no lock, which a
// killed process or a fork could leave held.
class CacheBudget {
 public:
  static constexpr uint64_t kPageBytes = 4096;

  enum class Refusal : uint8_t { kNone, kOwnLimit, kTotalLimit, kDiskFull, kCannotWrite };

  // `own_limit` is for the sets named in `own`, and `total_limit` for all of them.
  CacheBudget(std::string root, std::set<std::string> own, uint64_t own_limit, uint64_t total_limit)
      : root_(std::move(root)), own_(std::move(own)), own_limit_(own_limit), total_limit_(total_limit) {}

  [[nodiscard]] std::string folder_of(const std::string& set) const { return root_ + '/' + set; }
  [[nodiscard]] bool has_room(uint64_t bytes);
  // The same, and takes that room.
  bool reserve(const std::string& folder, uint64_t bytes);
  // Leaves the disk alone for a moment.
  void refuse(Refusal reason);

  // The latest since the last call.
  Refusal take_refusal() { return refusal_.exchange(Refusal::kNone); }
  void try_again() { paused_until_ = Clock::time_point(); }

 private:
  using Clock = std::chrono::steady_clock;

  [[nodiscard]] Refusal objection(uint64_t bytes) const;

  std::string root_;
  std::set<std::string> own_;
  uint64_t own_limit_;
  uint64_t total_limit_;
  std::atomic<Clock::time_point> paused_until_{Clock::time_point()};
  std::atomic<Refusal> refusal_ = Refusal::kNone;
};

}  // namespace onecopy::io
