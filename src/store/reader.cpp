#include "store/reader.h"

#include <algorithm>

#include "os/error.h"
#include "store/hash.h"

namespace onecopy::store {

Store::Store(const File& file, bool is_disposable)
    : name_(file.name()), is_disposable_(is_disposable), mapping_(file) {
  read_header();
  read_directory();
}

void Store::damaged(const std::string& what) const {
  if (is_disposable_) remove_file(name_);
  fail(Fault::kDamagedStore, name_, ": the store is damaged: ", what, ". ",
       is_disposable_ ? "It has left the cache: open the data again to rebuild it."
                      : "Copy or save it again.");
}

void Store::read_header() {
  const Bytes file = bytes();
  if (file.size() < kMagic.size() || !std::ranges::equal(file.first(kMagic.size()), kMagic)) {
    fail(Fault::kDamagedStore, name_, ": not a onecopy store: it does not begin as the files of save() do. ",
         "Check the path.");
  }
  if (file.size() < sizeof(Header))
    damaged(concat("it ends inside its header, after ", file.size(), " bytes"));
  header_ = load<Header>(file.data());
  if (header_.checksum != hash64(file.first(offsetof(Header, checksum)))) {
    damaged("its header does not match its checksum");
  }
  if (header_.version < kOldestVersion || header_.version > kVersion) {
    fail(Fault::kDamagedStore, name_, ": the store has format version ", header_.version,
         ", and this onecopy reads up to version ", kVersion, ". Upgrade onecopy.");
  }
  if (header_.file_size != file.size()) {
    damaged(concat("it was written with ", header_.file_size, " bytes and now has ", file.size()));
  }
}

void Store::read_directory() {
  const uint64_t start = header_.directory_offset;
  const uint64_t entry_bytes = uint64_t{header_.block_count} * sizeof(BlockEntry);
  if (start > header_.file_size || start % 8 != 0 || header_.table_count <= kRootTable ||
      header_.file_size - start != entry_bytes + header_.table_count) {
    damaged("its header does not describe its directory");
  }
  const Bytes directory = bytes().subspan(start);
  if (hash128(directory) != header_.identity) {
    damaged(concat("the directory at byte ", start, " does not match its checksum"));
  }
  for (const uint8_t kind : directory.subspan(entry_bytes)) {
    if (kind > uint8_t(TableKind::kValue)) damaged("its directory names an unknown kind of table");
    tables_.emplace_back().kind = TableKind(kind);
  }
  blocks_ = {reinterpret_cast<const BlockEntry*>(directory.data()), header_.block_count};
  verified_ = std::vector<std::atomic<bool>>(blocks_.size());
  std::vector<uint32_t> index_blocks;
  for (uint32_t number = 0; number < blocks_.size(); ++number) {
    const BlockEntry& entry = blocks_[number];
    if (entry.offset > start || entry.size > start - entry.offset || entry.offset % 8 != 0 ||
        entry.table >= tables_.size() || (uint64_t{entry.rows} + 1) * sizeof(uint32_t) > entry.size ||
        entry.rows > kMaxRows - tables_[entry.table].first_rows.back()) {
      damaged(concat("entry ", number, " of its directory is out of bounds"));
    }
    Table& table = tables_[entry.table];
    if (entry.rows == 0) {
      index_blocks.push_back(number);
    } else {
      table.row_blocks.push_back(number);
      table.first_rows.push_back(table.first_rows.back() + entry.rows);
    }
  }
  read_pieces(index_blocks);
}

void Store::read_pieces(const std::vector<uint32_t>& index_blocks) {
  const int bits = header_.piece_bits;
  if (bits > kMaxPieceBits) damaged("its header gives an impossible size for the pieces of an index");
  uint64_t total = 0;
  for (const uint32_t number : index_blocks) {
    total += piece_count(blocks_[number].size, bits);
    if (total > header_.directory_offset / sizeof(uint64_t)) damaged("its indexes lack their checksums");
  }
  const auto* checksums = reinterpret_cast<const uint64_t*>(blocks_.data()) - total;
  verified_pieces_ = std::vector<std::atomic<bool>>(total);
  size_t first = 0;
  for (const uint32_t number : index_blocks) {
    Pieces& pieces = tables_[blocks_[number].table].indexes.emplace_back(as_one_piece(number));
    if (const size_t count = piece_count(pieces.block.size(), bits); count != 0) {
      pieces = {this, pieces.block, bits, checksums + first, &verified_pieces_[first]};
      first += count;
    }
  }
}

const Store::Table& Store::table_at(uint64_t table) const {
  if (table >= tables_.size()) damaged(concat("it refers to table ", table, " of ", tables_.size()));
  return tables_[table];
}

Pieces Store::as_one_piece(uint32_t number) const {
  const BlockEntry& entry = blocks_[number];
  return {this, bytes().subspan(entry.offset, entry.size), kMaxPieceBits, &entry.checksum,
          &verified_[number]};
}

Bytes Store::block(uint32_t number) const {
  if (!verified_[number].load(std::memory_order_relaxed)) as_one_piece(number).verify(0);
  return bytes().subspan(blocks_[number].offset, blocks_[number].size);
}

void Store::verify() const {
  for (uint32_t number = 0; number < blocks_.size(); ++number) static_cast<void>(block(number));
  for (const Table& table : tables_) {
    for (const Pieces& index : table.indexes) index.check(index.block);
  }
}

Store::RowPlace Store::locate(uint64_t table, size_t row) const {
  const Table& found = table_at(table);
  if (row >= found.first_rows.back())
    damaged(concat("it refers to a missing row ", row, " of table ", table));
  // A binary search without branches: with shuffled rows every branch would be a guess.
  size_t slot = 0;
  for (size_t left = found.row_blocks.size(); left > 1; left -= left / 2) {
    slot += found.first_rows[slot + left / 2] <= row ? left / 2 : 0;
  }
  const size_t first = found.first_rows[slot];
  return {block(found.row_blocks[slot]), found.first_rows[slot + 1] - first, row - first};
}

Cursor Store::row_at(const RowPlace& place) const {
  const auto [content, rows, position] = place;
  const size_t shapes = load<uint32_t>(&content[content.size() - sizeof(uint32_t)]);
  const size_t trailer = (rows + shapes + 1) * sizeof(uint32_t);
  if (trailer > content.size())
    damaged(concat("the block at byte ", offset_of(content.data()), " is malformed"));
  const Bytes values = content.first(content.size() - trailer);
  const Bytes starts = content.subspan(values.size());
  const size_t start = load<uint32_t>(&starts[position * sizeof(uint32_t)]);
  return Cursor(values.subspan(std::min(start, values.size())), this,
                starts.subspan(rows * sizeof(uint32_t), shapes * sizeof(uint32_t)));
}

Cursor Store::row(uint64_t table, size_t row) const { return row_at(locate(table, row)); }

std::vector<Cursor> Store::rows(uint64_t table, std::span<const uint32_t> rows) const {
  constexpr size_t kGroup = 16;
  constexpr size_t kCacheLine = 64;
  std::vector<Cursor> cursors;
  cursors.reserve(rows.size());
  std::array<RowPlace, kGroup> places;
  for (size_t first = 0; first < rows.size(); first += kGroup) {
    const size_t count = std::min(kGroup, rows.size() - first);
    for (size_t i = 0; i < count; ++i) {
      const RowPlace& place = places[i] = locate(table, rows[first + i]);
      const uint8_t* last = &place.block.back();
      __builtin_prefetch(last);
      __builtin_prefetch(last - (place.rows - place.position) * sizeof(uint32_t));  // near the row's start
    }
    for (size_t i = 0; i < count; ++i) {
      const uint8_t* start = cursors.emplace_back(row_at(places[i])).position();
      for (size_t line = 0; line < 4; ++line) __builtin_prefetch(start + line * kCacheLine);
    }
  }
  return cursors;
}

Cursor Store::shape_keys(uint32_t shape) const {
  Cursor keys = row(kShapeTable, shape);
  if (keys.tag() != Tag::kList) keys.malformed();
  return keys;
}

std::optional<Index> Store::find_index(uint64_t table, std::string_view field) const {
  for (const Pieces& pieces : table_at(table).indexes) {
    const Index candidate(pieces, uint32_t(row_count(table)));
    if (candidate.field() == field) return candidate;
  }
  return std::nullopt;
}

Index Store::index(uint64_t table, std::string_view field) const {
  if (const auto found = find_index(table, field)) return *found;
  damaged(concat("table ", table, " has no index on \"", field, '"'));
}

}  // namespace onecopy::store
