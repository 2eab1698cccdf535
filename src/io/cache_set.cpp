// Pixels are stored raw, since LZ4 would save only 11%. A set has a tally file, whose length counts its
// pages. Writers append to it, so the budget needs no lock. Within a set nothing is evicted: each image comes
// once an epoch, so that would gain nothing.

#include "io/cache_set.h"

#include <chrono>

#include "io/block_hash.h"
#include "os/error.h"
#include "os/folder.h"
#include "store/hash.h"
#include "store/hex.h"

namespace onecopy::io {
namespace {

constexpr size_t kBlock = CacheEntry::kBlockBytes;

size_t block_count(uint64_t size) { return (size + kBlock - 1) / kBlock; }

// The content starts on a page, so that the kernel copies whole ones.
uint64_t content_offset(uint64_t size) {
  constexpr uint64_t kMostHeaderBytes = 64;
  const uint64_t front = kMostHeaderBytes + block_count(size) * sizeof(uint64_t);
  return front + -front % CacheBudget::kPageBytes;
}

Bytes bytes_in(const std::vector<uint64_t>& hashes) {
  return {reinterpret_cast<const uint8_t*>(hashes.data()), hashes.size() * sizeof(uint64_t)};
}

uint64_t check_of(const std::string& key, Bytes header, const std::vector<uint64_t>& hashes) {
  const std::array parts{store::hash64(as_bytes(key)), store::hash64(header.subspan(sizeof(uint64_t))),
                         store::hash64(bytes_in(hashes))};
  return store::hash64(bytes_of(parts));
}

// By how much an entry with that much content would outgrow the file at `path`.
uint64_t growth(const std::string& path, uint64_t size) {
  const uint64_t needed = content_offset(size) + size;
  return needed - std::min<uint64_t>(needed, status_of(path).size);
}

// Whether somebody is writing that unfinished file. One whose writer must have died is removed.
bool is_being_written(const std::string& part) {
  using namespace std::chrono;
  const FileStatus status = status_of(part);
  if (status.kind == FileStatus::Kind::kUnreachable) return false;
  if (abs(system_clock::now().time_since_epoch() - nanoseconds(status.modified)) < seconds(5)) return true;
  remove_file(part);
  return false;
}

}  // namespace

bool CacheEntry::read_blocks(uint64_t begin, uint64_t end, uint8_t* into) const noexcept {
  // A few blocks at a time are hashed while they are still in the processor's cache.
  constexpr size_t kBlocksAtOnce = 4;
  try {
    for (size_t first = begin / kBlock; first < block_count(end); first += kBlocksAtOnce) {
      const size_t last = std::min(first + kBlocksAtOnce, block_count(end));
      const std::span run(into + (first - begin / kBlock) * kBlock,
                          std::min<uint64_t>(last * kBlock, size()) - first * kBlock);
      if (file_.read_at(content_offset(size()) + first * kBlock, run) != run.size()) return false;
      for (size_t block = first; block < last; ++block) {
        const Bytes bytes(&run[(block - first) * kBlock],
                          std::min<uint64_t>(kBlock, size() - block * kBlock));
        if (hash_of_block(bytes) != hashes_.at(block)) return false;
      }
    }
    return true;
  } catch (const std::exception&) {
    return false;
  }
}

std::string CacheSet::path_of(const std::string& key) const {
  return folder_ + '/' + std::string(as_text(store::unpack_hex(store::hash128(as_bytes(key)))));
}

bool CacheSet::has(const std::string& key) const noexcept {
  try {
    return status_of(path_of(key)).kind == FileStatus::Kind::kFile;
  } catch (const std::exception&) {
    return false;
  }
}

std::unique_ptr<CacheEntry> CacheSet::open(const std::string& key) const noexcept {
  try {
    const std::string path = path_of(key);
    const FileStatus status = status_of(path);  // much cheaper than the exception of a failed open
    if (status.kind != FileStatus::Kind::kFile) return nullptr;
    auto entry = std::make_unique<CacheEntry>(path);
    auto& header = entry->header_;
    const auto fill = [&](uint64_t offset, Bytes into) {
      return entry->file_.read_at(offset, {const_cast<uint8_t*>(into.data()), into.size()}) == into.size();
    };
    if (!fill(0, bytes_of(header)) || header.size > uint64_t(status.size)) return nullptr;
    entry->hashes_.resize(block_count(header.size));
    if (!fill(sizeof header, bytes_in(entry->hashes_))) return nullptr;
    return header.check == check_of(key, bytes_of(header), entry->hashes_) ? std::move(entry) : nullptr;
  } catch (const std::exception&) {
    return nullptr;
  }
}

bool CacheSet::accepts(const std::string& key, uint64_t bytes) const noexcept {
  try {
    const uint64_t more = growth(path_of(key), bytes);
    return more == 0 || budget_->has_room(more);
  } catch (const std::exception&) {
    return false;
  }
}

void CacheSet::write(const std::string& key, const EntryLabel& label, Bytes content) const noexcept {
  std::string part;
  bool is_ours = false;
  try {
    const std::string path = path_of(key);
    part = path + ".part";
    if (is_being_written(part)) return;
    const File file(part, File::kCreateNew);
    is_ours = true;
    const uint64_t more = growth(path, content.size());
    if (more != 0 && !budget_->reserve(folder_, more)) return remove_file(part);
    std::vector<uint64_t> hashes(block_count(content.size()));
    for (size_t block = 0; block < hashes.size(); ++block)
      hashes[block] =
          hash_of_block(content.subspan(block * kBlock, std::min(kBlock, content.size() - block * kBlock)));
    CacheEntry::Header header{0, content.size(), label};
    header.check = check_of(key, bytes_of(header), hashes);
    Buffer front;
    front.append(bytes_of(header));
    front.append(bytes_in(hashes));
    file.write_at(0, front.bytes());
    file.write_at(content_offset(content.size()), content);
    replace_file(part, path);
  } catch (const std::exception&) {
    if (is_ours) remove_file(part);
    // Losing the race to create it is no failure, but a folder that takes no file is.
    const bool has_lost = !is_ours && (is_readable_file(part) || is_readable_file(path_of(key)));
    if (!has_lost) budget_->refuse(CacheBudget::Refusal::kCannotWrite);
  }
}

}  // namespace onecopy::io
