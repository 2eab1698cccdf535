#include <gtest/gtest.h>

#include <filesystem>
#include <random>
#include <thread>

#include "io/cache_set.h"

namespace onecopy::testing {
namespace {

class CacheTest : public ::testing::Test {
 protected:
  static constexpr size_t kEntries = 12;

  CacheTest() { std::filesystem::create_directories(root_ / "set"); }
  void TearDown() override { std::filesystem::remove_all(root_); }

  [[nodiscard]] io::CacheSet cache_of(uint64_t limit) const {
    return {std::make_shared<io::CacheBudget>(root_.string(), std::set<std::string>{"set"}, limit, limit),
            "set"};
  }

  // From less than a block to several.
  static std::vector<uint8_t> content_of(size_t number) {
    std::vector<uint8_t> content(1 + number * 30'011);
    for (size_t i = 0; i < content.size(); ++i) content[i] = uint8_t(number + i % 251);
    return content;
  }

  // Whether the entry is there. One that is must be right.
  static bool holds(const io::CacheSet& cache, size_t number) {
    const auto entry = cache.open(std::to_string(number));
    if (!entry) return false;
    std::vector<uint8_t> content(entry->size());
    EXPECT_TRUE(entry->read(0, content.size(), content.data()) && content == content_of(number)) << number;
    return true;
  }

  static void fill_at_once(const io::CacheSet& cache) {
    std::array<std::jthread, 6> threads;
    for (std::jthread& thread : threads)
      thread = std::jthread([&] {
        for (size_t number = 0; number < kEntries; ++number)
          if (!holds(cache, number)) cache.write(std::to_string(number), {}, content_of(number));
      });
  }

 private:
  std::filesystem::path root_ = ::testing::TempDir() + "cache-" + std::to_string(std::random_device()());
};

TEST_F(CacheTest, RacingThreadsLeaveEveryEntryWhole) {
  const io::CacheSet cache = cache_of(uint64_t{1} << 30);
  fill_at_once(cache);
  for (size_t number = 0; number < kEntries; ++number) EXPECT_TRUE(holds(cache, number)) << number;
}

TEST_F(CacheTest, RacingThreadsStayWithinTheLimit) {
  constexpr uint64_t kLimit = 500'000;
  const io::CacheSet cache = cache_of(kLimit);
  fill_at_once(cache);
  uint64_t kept = 0;
  for (size_t number = 0; number < kEntries; ++number)
    kept += holds(cache, number) ? content_of(number).size() : 0;
  EXPECT_GT(kept, 0);
  EXPECT_LE(kept, kLimit);
}

}  // namespace
}  // namespace onecopy::testing
