#include <gtest/gtest.h>

#include "engine_fixture.h"

namespace onecopy::testing {
namespace {

TEST_F(EngineTest, BatchesDoNotDependOnThreads) {
  const std::string alone = epoch(1);
  EXPECT_NE(alone.find("No such file"), std::string::npos);
  EXPECT_NE(alone.find("Premature end"), std::string::npos);
  for (int round = 0; round < 10; ++round) EXPECT_TRUE(epoch(6) == alone);
}

TEST_F(EngineTest, MixedBatchesDoNotDependOnThreads) {
  for (uint64_t seed = 0; seed < 15; ++seed) {
    mix(seed);
    const std::string alone = epoch(1);
    EXPECT_GT(alone.size(), kImages * 100);
    EXPECT_TRUE(epoch(6) == alone) << seed;
  }
}

TEST_F(EngineTest, CancelledThreadsMakeTheNextEpoch) {
  const std::string alone = epoch(1);
  const auto engine = started(4);
  for (int round = 0; round < 20; ++round) {
    for (int taken = 0; taken < round % 3; ++taken) next(*engine);
    engine->cancel();
    submit_epoch(*engine);
  }
  EXPECT_TRUE(epoch(*engine) == alone);
}

TEST_F(EngineTest, ThreadsWithNoRoomReadEachFileAgain) {
  Engine engine(Capacity{4, 4, 0, 0, 0, 0});
  submit_epoch(engine);
  EXPECT_TRUE(epoch(engine) == epoch(1));
}

TEST_F(EngineTest, BatchOutlivesAnAbandonedEngine) {
  const std::string all = epoch(1);
  for (int round = 0; round < 20; ++round) {
    const auto batch = next(*started(4));
    EXPECT_TRUE(all.starts_with(content_of(batch)));
  }
}

TEST(SlabPoolTest, KeepsThePagesOfRecentBatchesOnly) {
  constexpr size_t kSmall = (size_t{3} << 20) + 1;
  constexpr size_t kLarge = size_t{16} << 20;
  const auto pool = std::make_shared<SlabPool>(1);
  const auto ends_after_small_batches = [&](int count) {
    std::fill_n(pool->take(kLarge).get(), kLarge, 1);
    for (int i = 0; i < count; ++i) pool->take(kSmall);
    const auto slab = pool->take(kSmall);
    return std::pair<int, int>(slab.get()[kSmall - 1], slab.get()[kLarge - 1]);
  };
  EXPECT_EQ(ends_after_small_batches(SlabPool::kUsesPerTrim), std::pair(1, 1));
  // A page that was freed reads as zeros.
  EXPECT_EQ(ends_after_small_batches(2 * SlabPool::kUsesPerTrim), std::pair(1, 0));
}

}  // namespace
}  // namespace onecopy::testing
