#include "store/index.h"

#include <algorithm>
#include <numeric>
#include <vector>

#include "os/mapping.h"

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

template <typename T>
std::span<T> add_array(Buffer& out, size_t count) {
  return {reinterpret_cast<T*>(out.extend(count * sizeof(T))), count};
}

template <typename T>
std::span<const T> take_array(Cursor& cursor, size_t count) {
  return {reinterpret_cast<const T*>(cursor.take(count * sizeof(T)).data()), count};
}

}  // namespace

// Digests are spread evenly, so a counting sort on their top bits leaves only short stretches.
void IndexBuilder::sort_into(std::span<Run> sorted) {
  const uint32_t bits = bucket_bits_for(2 * runs_.size());
  std::vector<uint32_t> ends((size_t{1} << bits) + 1);
  for (const Run& run : runs_) ++ends[bucket_of(run.digest, bits) + 1];
  std::partial_sum(ends.begin(), ends.end(), ends.begin());
  for (const Run& run : runs_) sorted[ends[bucket_of(run.digest, bits)]++] = run;
  runs_ = {};
  const auto is_before = [](const Run& a, const Run& b) {
    return a.digest != b.digest ? a.digest < b.digest : a.first < b.first;
  };
  uint32_t start = 0;
  for (const uint32_t end : ends) {
    const auto stretch = sorted.subspan(start, end - start);
    if (!std::ranges::is_sorted(stretch, is_before)) std::ranges::sort(stretch, is_before);
    start = end;
  }
}

Buffer IndexBuilder::finish(std::string_view field) {
  const Mapping room(runs_.size() * sizeof(Run));  // in huge pages, since the writes are scattered
  const std::span sorted(reinterpret_cast<Run*>(room.data()), runs_.size());
  sort_into(sorted);
  const auto starts_key = [&](size_t i) { return i == 0 || sorted[i].digest != sorted[i - 1].digest; };
  size_t key_count = 0;
  for (size_t i = 0; i < sorted.size(); ++i) key_count += size_t(starts_key(i));
  const uint32_t bits = bucket_bits_for(key_count);
  const size_t bucket_count = size_t{1} << bits;

  Buffer out;
  out.room(sizeof(IndexHead) + 12 * key_count + 4 * (bucket_count + row_count_) + field.size() + 16);
  out.put(IndexHead{uint32_t(key_count), uint32_t(row_count_), uint8_t(bits), uint8_t(all_integers_),
                    uint16_t(field.size()), 0});
  const auto digests = add_array<uint64_t>(out, key_count);
  const auto bucket_starts = add_array<uint32_t>(out, bucket_count + 1);
  const auto row_starts = add_array<uint32_t>(out, key_count + 1);
  const auto rows = add_array<uint32_t>(out, row_count_);
  out.append(as_bytes(field));
  std::ranges::fill(bucket_starts, 0);
  uint32_t filled = 0;
  for (size_t i = 0, key = 0; i < sorted.size(); ++i) {
    if (starts_key(i)) {
      digests[key] = sorted[i].digest;
      row_starts[key++] = filled;
      ++bucket_starts[bucket_of(sorted[i].digest, bits) + 1];
    }
    for (uint32_t row = 0; row < sorted[i].length; ++row) rows[filled++] = sorted[i].first + row;
  }
  row_starts.back() = filled;
  std::partial_sum(bucket_starts.begin(), bucket_starts.end(), bucket_starts.begin());
  return out;
}

Index::Index(const Pieces& pieces, uint32_t table_rows) : pieces_(pieces), table_rows_(table_rows) {
  Cursor block(pieces.block, pieces.store);
  const auto take_checked = [&](size_t size) { return checked(block.take(size), 0, size); };
  const auto head = load<IndexHead>(take_checked(sizeof(IndexHead)).data());
  if (head.bucket_bits > 32) block.malformed();
  all_integers_ = head.all_integers != 0;
  bucket_bits_ = head.bucket_bits;
  digests_ = take_array<uint64_t>(block, head.key_count);
  bucket_starts_ = take_array<uint32_t>(block, (size_t{1} << bucket_bits_) + 1);
  row_starts_ = take_array<uint32_t>(block, size_t{head.key_count} + 1);
  rows_ = take_array<uint32_t>(block, head.row_count);
  field_ = as_text(take_checked(head.field_size));
}

std::span<const uint32_t> Index::find(KeyDigest key) const {
  const auto bucket = checked(bucket_starts_, bucket_of(key.bits, bucket_bits_), 2);
  const auto digests = checked(digests_, bucket[0], size_t{bucket[1]} - bucket[0]);
  for (size_t i = 0; i < digests.size(); ++i) {
    if (digests[i] == key.bits) return rows_at(bucket[0] + i);
  }
  return {};
}

std::span<const uint32_t> Index::rows_at(size_t position) const {
  const auto ends = checked(row_starts_, position, 2);
  const auto rows = checked(rows_, ends[0], size_t{ends[1]} - ends[0]);
  if (!rows.empty() && std::ranges::max(rows) >= table_rows_) malformed();
  return rows;
}

}  // namespace onecopy::store
