// The bytes on disk, as docs/store-format.md describes them. A change that an older reader
// would misread is a new format version.
#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>

namespace onecopy::store {

static_assert(std::endian::native == std::endian::little, "stores are little-endian");

inline constexpr std::array<uint8_t, 8> kMagic = {0x89, 'O', 'C', 'P', 'Y', '\r', '\n', 0x1a};
inline constexpr uint32_t kVersion = 2;
inline constexpr uint32_t kOldestVersion = 1;  // each version has only added to the one before
inline constexpr uint8_t kHasPickles = 1;
inline constexpr int kMaxPieceBits = 63;

inline constexpr int kMaxDepth = 1000;
inline constexpr size_t kMaxRowBytes = size_t{1} << 31;
inline constexpr uint64_t kMaxRows = UINT32_MAX;

inline constexpr uint32_t kShapeTable = 0;
inline constexpr uint32_t kRootTable = 1;

using Hash128 = std::array<uint8_t, 16>;

struct Header {
  std::array<uint8_t, 8> magic;
  uint32_t version;
  uint8_t flags;
  uint8_t piece_bits;  // 0 if indexes have no checksums by the piece
  uint16_t unused;
  uint64_t file_size;
  uint64_t directory_offset;
  Hash128 identity;  // of the directory, which holds every block's checksum
  uint32_t block_count;
  uint32_t table_count;
  uint64_t checksum;  // of the fields above
};
static_assert(sizeof(Header) == 64);

struct BlockEntry {
  uint64_t offset;
  uint64_t size;
  uint64_t checksum;
  uint32_t table;
  uint32_t rows;  // 0 marks an index
};
static_assert(sizeof(BlockEntry) == 32);

enum class TableKind : uint8_t { kList, kDict, kValue };

enum class Tag : uint8_t {
  kNull,
  kFalse,
  kTrue,
  kInt,
  kBigInt,
  kFloat,
  kString,
  kList,
  kShapedDict,
  kDict,
  kIntRun,
  kDecimalRun,
  kMixedRun,
  kFloatRun,
  kTable,
  kTuple,
  kSet,
  kFrozenSet,
  kBytes,
  kArray,
  kArrayScalar,
  kPickle,
  kHexString,
  kSmallInt = 0x80,  // plus the value, 0 to 127
};

inline constexpr int kMaxDecimals = 9;
inline constexpr std::array<int64_t, kMaxDecimals + 1> kPowersOfTen = {
    1, 10, 100, 1'000, 10'000, 100'000, 1'000'000, 10'000'000, 100'000'000, 1'000'000'000};

}  // namespace onecopy::store
