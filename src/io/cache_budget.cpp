#include "io/cache_budget.h"

#include <vector>

#include "os/error.h"
#include "os/folder.h"

namespace onecopy::io {
namespace {

// A tenth of the disk's bytes and of its inodes stays free for checkpoints and logs, but no more than this.
constexpr uint64_t kMostBytesKeptFree = uint64_t{20} << 30;
constexpr uint64_t kMostInodesKeptFree = 1'000'000;

}  // namespace

void CacheBudget::refuse(Refusal reason) {
  paused_until_ = Clock::now() + std::chrono::seconds(1);
  refusal_ = reason;
}

CacheBudget::Refusal CacheBudget::objection(uint64_t bytes) const {
  try {
    uint64_t own = bytes;
    uint64_t total = bytes;
    for (const FolderEntry& set : list_folder(root_)) {
      const uint64_t used = status_of(folder_of(set.name) + "/tally").size * kPageBytes;
      total += used;
      if (own_.contains(set.name)) own += used;
    }
    if (own > own_limit_) return Refusal::kOwnLimit;
    if (total > total_limit_) return Refusal::kTotalLimit;
    const DiskSpace disk = disk_space(root_);
    const bool is_full = disk.free < bytes + std::min(disk.total / 10, kMostBytesKeptFree) ||
                         disk.free_inodes < std::min(disk.total_inodes / 10, kMostInodesKeptFree);
    return is_full ? Refusal::kDiskFull : Refusal::kNone;
  } catch (const Error&) {
    return Refusal::kCannotWrite;
  }
}

bool CacheBudget::has_room(uint64_t bytes) {
  if (Clock::now() < paused_until_.load()) return false;
  const Refusal reason = objection(bytes + -bytes % kPageBytes);
  if (reason != Refusal::kNone) refuse(reason);
  return reason == Refusal::kNone;
}

// Counting first keeps racing writers within the limit. One that loses has counted a little too much.
bool CacheBudget::reserve(const std::string& folder, uint64_t bytes) {
  if (!has_room(bytes)) return false;
  File(folder + "/tally", File::kAppend).append(std::vector<uint8_t>((bytes + kPageBytes - 1) / kPageBytes));
  return objection(0) == Refusal::kNone;
}

}  // namespace onecopy::io
