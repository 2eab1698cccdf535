#include <gtest/gtest.h>

#include <cstring>
#include <random>

#include "os/error.h"
#include "pipeline/survey.h"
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
  const pipeline::Source source(store, {2, 3}, std::nullopt, "coco");
  size_t count = 0;
  for (const uint32_t row : pipeline::survey(source, {}, {}, false, 0.5).samples.rows) {
    count += source.annotations(row, true).size();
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

TEST(Index, FindsTheRowsOfEachKeyInOrder) {
  IndexBuilder builder;
  for (uint32_t row = 0; row < 3000; ++row) builder.add(KeyDigest::of_integer(row % 1000), row);
  const Buffer block = builder.finish("id");
  const Index index{Cursor(block.bytes())};
  for (uint32_t key = 0; key < 1000; ++key) {
    const auto rows = index.find(KeyDigest::of_float(key));
    ASSERT_EQ(std::vector(rows.begin(), rows.end()), (std::vector{key, key + 1000, key + 2000}));
  }
  EXPECT_TRUE(index.find(KeyDigest::of_integer(1000)).empty());
}

}  // namespace
}  // namespace onecopy::testing
