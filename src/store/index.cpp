#include "store/index.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace onecopy::store {
namespace {

struct IndexHead {
  uint32_t key_count;
  uint32_t row_count;
  uint8_t bucket_bits;
  uint8_t all_integers;
  uint16_t field_size;
  uint32_t unused;
};
static_assert(sizeof(IndexHead) == 16);

uint32_t bucket_bits_for(size_t keys) { return std::bit_width(keys / 4); }
size_t bucket_of(uint64_t digest, uint32_t bits) { return bits == 0 ? 0 : digest >> (64 - bits); }

std::vector<uint32_t> bucket_starts(const std::vector<uint64_t>& digests, uint32_t bits) {
  std::vector<uint32_t> starts((size_t{1} << bits) + 1);
  for (const uint64_t digest : digests) ++starts[bucket_of(digest, bits) + 1];
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  return starts;
}

template <typename T>
void put_array(Buffer& out, const std::vector<T>& items) {
  out.append({reinterpret_cast<const uint8_t*>(items.data()), items.size() * sizeof(T)});
}

template <typename T>
std::span<const T> take_array(Cursor& cursor, size_t count) {
  return {reinterpret_cast<const T*>(cursor.take(count * sizeof(T)).data()), count};
}

}  // namespace

Buffer IndexBuilder::finish(std::string_view field) {
  // Digests are spread evenly, so a counting sort on their top bits leaves only short stretches.
  const uint32_t sort_bits = bucket_bits_for(digests_.size() / 4);
  std::vector<uint32_t> ends = bucket_starts(digests_, sort_bits);
  std::vector<std::pair<uint64_t, uint32_t>> sorted(digests_.size());
  for (size_t i = 0; i < digests_.size(); ++i) {
    sorted[ends[bucket_of(digests_[i], sort_bits)]++] = {digests_[i], rows_[i]};
  }
  uint32_t start = 0;
  for (const uint32_t end : ends) std::sort(sorted.begin() + std::exchange(start, end), sorted.begin() + end);

  std::vector<uint32_t> row_starts;
  digests_.clear();
  for (size_t i = 0; i < sorted.size(); ++i) {
    if (i == 0 || sorted[i].first != digests_.back()) {
      digests_.push_back(sorted[i].first);
      row_starts.push_back(uint32_t(i));
    }
    rows_[i] = sorted[i].second;
  }
  row_starts.push_back(uint32_t(sorted.size()));
  sorted = decltype(sorted)();

  const uint32_t bits = bucket_bits_for(digests_.size());
  Buffer out;
  out.put(IndexHead{uint32_t(digests_.size()), uint32_t(rows_.size()), uint8_t(bits), uint8_t(all_integers_),
                    uint16_t(field.size()), 0});
  put_array(out, digests_);
  put_array(out, bucket_starts(digests_, bits));
  put_array(out, row_starts);
  put_array(out, rows_);
  out.append(as_bytes(field));
  *this = IndexBuilder();
  return out;
}

Index::Index(Cursor block) : block_(block) {
  const auto head = load<IndexHead>(block.take(sizeof(IndexHead)).data());
  if (head.bucket_bits > 32) block.malformed();
  all_integers_ = head.all_integers != 0;
  bucket_bits_ = head.bucket_bits;
  digests_ = take_array<uint64_t>(block, head.key_count);
  bucket_starts_ = take_array<uint32_t>(block, (size_t{1} << bucket_bits_) + 1);
  row_starts_ = take_array<uint32_t>(block, size_t{head.key_count} + 1);
  rows_ = take_array<uint32_t>(block, head.row_count);
  field_ = as_text(block.take(head.field_size));
}

std::span<const uint32_t> Index::find(KeyDigest key) const {
  const size_t bucket = bucket_of(key.bits, bucket_bits_);
  const size_t end = bucket_starts_[bucket + 1];
  if (end > digests_.size()) block_.malformed();
  for (size_t i = bucket_starts_[bucket]; i < end; ++i) {
    if (digests_[i] == key.bits) return rows_at(i);
  }
  return {};
}

std::span<const uint32_t> Index::rows_at(size_t position) const {
  const size_t start = row_starts_[position];
  const size_t end = row_starts_[position + 1];
  if (start > end || end > rows_.size()) block_.malformed();
  return rows_.subspan(start, end - start);
}

}  // namespace onecopy::store
