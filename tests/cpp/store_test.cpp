#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "engine/samples.h"
#include "os/error.h"
#include "scratch_file.h"
#include "store/reader.h"

namespace onecopy::testing {
namespace {

using namespace store;

// Makes the checksums fit again, as somebody who crafts a file would.
void reseal(std::string& file) {
  auto header = load<Header>(file.data());
  const Bytes bytes = as_bytes(file);
  for (size_t i = 0; i < header.block_count; ++i) {
    char* at = &file[header.directory_offset + i * sizeof(BlockEntry)];
    auto entry = load<BlockEntry>(at);
    if (entry.offset > file.size() || entry.size > file.size() - entry.offset) continue;
    entry.checksum = hash64(bytes.subspan(entry.offset, entry.size));
    std::memcpy(at, &entry, sizeof entry);
  }
  header.identity = hash128(bytes.subspan(header.directory_offset));
  header.checksum = hash64({reinterpret_cast<const uint8_t*>(&header), offsetof(Header, checksum)});
  std::memcpy(file.data(), &header, sizeof header);
}

size_t count_instances(const std::string& file) {
  const auto store = std::make_shared<const Store>(*scratch_file(file), false);
  for (size_t row = 0; row < store->row_count(kRootTable); ++row) {
    Cursor member = store->row(kRootTable, row);
    member.skip();
    member.skip();
  }
  const pipeline::RecordSource source(store, {2, 3}, std::nullopt, "coco");
  size_t count = 0;
  pipeline::PipelineSink sink(false);
  pipeline::Validation validation = pipeline::validate(source, {}, sink, 1);
  for (const auto key : pipeline::select_samples(source, {}, validation.images, sink, false, 0.5).keys) {
    const uint32_t row = pipeline::row_of(key);
    count += source.annotations_of(row).size();
    for (Cursor record : source.annotation_records(source.image_id(row))) record.skip();
  }
  return count;
}

TEST(Store, CraftedFileIsAnErrorAndNeverACrash) {
  const std::string sound = imported(kSmallCoco, coco_options(1 << 16));
  ASSERT_EQ(count_instances(sound), 2);
  std::mt19937 random(4);
  int refused = 0;
  for (int round = 0; round < 10000; ++round) {
    std::string file = sound;
    for (int edit = 0; edit <= round % 3; ++edit) {
      file[sizeof(Header) + random() % (file.size() - sizeof(Header))] =
          char(random() % (round % 2 == 0 ? 256 : 24));
    }
    reseal(file);
    try {
      count_instances(file);
    } catch (const Error&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 3000);
}

TEST(Store, LaterFormatVersionAsksForAnUpgrade) {
  std::string file = imported("[1]", {});
  file[offsetof(Header, version)] = 99;
  reseal(file);
  try {
    const Store opened(*scratch_file(file), false);
    FAIL() << "it opened";
  } catch (const Error& error) {
    EXPECT_STREQ(
        error.what(),
        "scratch: the store has format version 99, and this onecopy reads up to version 2. Upgrade onecopy.");
  }
}

constexpr uint32_t kKeys = 5000;

// Each key is in three rows. The index has several pieces.
std::string store_with_a_large_index() {
  std::string text = R"({"images": [)";
  for (uint32_t row = 0; row < 3 * kKeys; ++row) text += concat(R"({"id": )", row % kKeys, "},");
  text.back() = ']';
  return imported(text + "}", {{{"images", {"id"}}}, 1, 1 << 16, {}});
}

// Every key must give its own rows or an error. Returns how many gave an error.
uint32_t refused_keys(const Store& store) {
  uint32_t refused = 0;
  for (uint32_t key = 0; key < kKeys; ++key) {
    try {
      const auto rows = store.index(2, "id").find(KeyDigest::of_float(key));
      EXPECT_EQ(std::vector(rows.begin(), rows.end()), (std::vector{key, key + kKeys, key + 2 * kKeys}));
    } catch (const Error&) {
      ++refused;
    }
  }
  return refused;
}

TEST(Index, FindsTheRowsOfEachKeyInOrder) {
  const Store store(*scratch_file(store_with_a_large_index()), false);
  EXPECT_EQ(refused_keys(store), 0);
  EXPECT_TRUE(store.index(2, "id").find(KeyDigest::of_integer(kKeys)).empty());
}

TEST(Index, DamageIsFoundByTheLookupsThatReadItsPiece) {
  const std::string sound = store_with_a_large_index();
  const auto header = load<Header>(sound.data());
  const auto index =
      load<BlockEntry>(&sound[header.directory_offset + (header.block_count - 1) * sizeof(BlockEntry)]);
  std::vector<size_t> offsets{header.directory_offset - 1};  // in the pieces' checksums
  for (size_t at = 0; at < index.size; at += size_t{1} << header.piece_bits)
    offsets.push_back(index.offset + at);
  uint32_t fewest = kKeys;
  for (const size_t offset : offsets) {
    std::string file = sound;
    file[offset] = char(~file[offset]);
    const Store store(*scratch_file(file), false);
    const uint32_t refused = refused_keys(store);
    EXPECT_GT(refused, 0);
    EXPECT_THROW(store.verify(), Error);
    fewest = std::min(fewest, refused);
  }
  EXPECT_LT(fewest, kKeys / 2);
}

TEST(Index, IsCheckedWholeWhereItsPiecesHaveNoChecksums) {
  std::string file = store_with_a_large_index();
  file[offsetof(Header, piece_bits)] = 0;
  reseal(file);
  EXPECT_EQ(refused_keys(Store(*scratch_file(file), false)), 0);
  file[load<Header>(file.data()).directory_offset - 50'000] ^= 1;
  EXPECT_EQ(refused_keys(Store(*scratch_file(file), false)), kKeys);
}

TEST(Index, CraftedSizeOfPiecesIsAnError) {
  for (const char bits : {'\1', '\5', '\100'}) {
    std::string file = store_with_a_large_index();
    file[offsetof(Header, piece_bits)] = bits;
    reseal(file);
    EXPECT_THROW(Store(*scratch_file(file), false).verify(), Error);
  }
}

}  // namespace
}  // namespace onecopy::testing
