#include "store/writer.h"

#include <future>
#include <utility>

#include "os/error.h"
#include "store/pieces.h"

namespace onecopy::store {
namespace {

constexpr uint8_t kPieceBits = 14;  // a lookup in an index of any size verifies a few times 16 KiB

}  // namespace

Writer::Writer(const File& file) : file_(file) {
  add_table({});
  write(std::array<uint8_t, sizeof(Header)>{});
}

// Whole, aligned huge pages let the page cache keep them so, and shuffled reads then miss the TLB less.
void Writer::write(Bytes bytes) {
  constexpr size_t kHugePage = size_t{2} << 20;
  while (!bytes.empty()) {
    const size_t count = std::min(bytes.size(), kHugePage - unwritten_.size());
    unwritten_.append(bytes.first(count));
    bytes = bytes.subspan(count);
    end_ += count;
    if (unwritten_.size() < kHugePage) break;
    file_.write_at(end_ - kHugePage, unwritten_.bytes());
    unwritten_.resize(0);
  }
}

uint32_t Writer::add_table(const TableSpec& spec) {
  tables_.push_back({spec, std::vector<IndexBuilder>(spec.index_count())});
  return uint32_t(tables_.size() - 1);
}

void Writer::append(uint32_t table, RowBlock block) {
  const size_t rows = block.row_starts.size();
  if (rows == 0) return;
  Table& target = tables_.at(table);
  if (target.rows + rows > kMaxRows) throw TooManyRecords();
  for (size_t i = 0; i < block.keys.size(); ++i) {
    for (const KeyedRow& keyed : block.keys[i]) target.indexes[i].add(keyed.key, target.rows + keyed.row);
  }
  target.rows += rows;
  if (block.has_pickles) flags_ |= kHasPickles;

  for (const uint32_t start : block.row_starts) block.bytes.put(start);
  for (std::string& shape : block.shapes) {
    const auto [entry, is_new] = shape_rows_.try_emplace(std::move(shape), shapes_.size());
    if (is_new) shapes_.push_back(&entry->first);
    block.bytes.put(entry->second);
  }
  block.bytes.put(uint32_t(block.shapes.size()));
  write_block(table, rows, block.bytes);
}

void Writer::write_block(uint32_t table, uint32_t rows, Buffer& bytes) {
  blocks_.push_back({end_, bytes.size(), hash64(bytes.bytes()), table, rows});
  while (bytes.size() % 8 != 0) bytes.put(uint8_t{0});
  write(bytes.bytes());
}

void Writer::write_shapes() {
  RowBlock block;
  for (const std::string* shape : shapes_) {
    block.row_starts.push_back(uint32_t(block.bytes.size()));
    block.bytes.append(as_bytes(*shape));
    if (block.bytes.size() >= kBlockBytes) append(kShapeTable, std::exchange(block, {}));
  }
  append(kShapeTable, std::move(block));
}

void Writer::write_indexes(int threads) {
  std::deque<std::pair<uint32_t, std::future<Buffer>>> under_way;
  Buffer piece_checksums;
  const auto write_oldest = [&] {
    Buffer bytes = under_way.front().second.get();
    append_piece_checksums(bytes.bytes(), kPieceBits, piece_checksums);
    write_block(under_way.front().first, 0, bytes);
    under_way.pop_front();
  };
  for (uint32_t table = 0; table < tables_.size(); ++table) {
    const TableSpec& spec = tables_[table].spec;
    for (size_t i = 0; i < spec.index_count(); ++i) {
      if (std::ssize(under_way) == threads) write_oldest();
      under_way.emplace_back(
          table, std::async(threads > 1 ? std::launch::async : std::launch::deferred, &IndexBuilder::finish,
                            &tables_[table].indexes[i], spec.kind == TableKind::kDict ? "" : spec.fields[i]));
    }
  }
  while (!under_way.empty()) write_oldest();
  write(piece_checksums.bytes());
}

void Writer::finish(int threads) {
  write_shapes();
  write_indexes(threads);
  Buffer directory;
  for (const BlockEntry& block : blocks_) directory.put(block);
  for (const Table& table : tables_) directory.put(table.spec.kind);
  write(directory.bytes());
  file_.write_at(end_ - unwritten_.size(), unwritten_.bytes());

  Header header{.magic = kMagic,
                .version = kVersion,
                .flags = flags_,
                .piece_bits = kPieceBits,
                .unused = 0,
                .file_size = end_,
                .directory_offset = end_ - directory.size(),
                .identity = hash128(directory.bytes()),
                .block_count = uint32_t(blocks_.size()),
                .table_count = uint32_t(tables_.size()),
                .checksum = 0};
  const Bytes bytes(reinterpret_cast<const uint8_t*>(&header), sizeof header);
  header.checksum = hash64(bytes.first(offsetof(Header, checksum)));
  file_.write_at(0, bytes);
}

}  // namespace onecopy::store
