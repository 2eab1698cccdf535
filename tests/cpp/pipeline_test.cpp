#include <gtest/gtest.h>

#include "encoded_image.h"
#include "pipeline/epoch.h"
#include "pipeline/order.h"
#include "scratch_file.h"

namespace onecopy::testing {
namespace {

using namespace pipeline;

constexpr size_t kImages = 40;

// Of every four images one is a PNG, one a JPEG, one cut short and one missing.
class EpochTest : public ::testing::Test {
 protected:
  EpochTest() {
    std::mt19937 random(7);
    std::string images;
    for (size_t i = 0; i < kImages; ++i) {
      const image::Image pixels = noise({int(20 + random() % 40), int(20 + random() % 40)}, random);
      const std::string bytes = i % 4 == 0 ? as_png(pixels) : as_jpeg(pixels);
      files_.push_back(scratch_file(std::string_view(bytes).substr(0, bytes.size() - (i % 4 == 2 ? 50 : 0))));
      images += concat(i == 0 ? "" : ",", R"({"id": )", i, R"(, "file_name": ")",
                       i % 4 == 3 ? -1 : files_.back()->descriptor(), R"("})");
    }
    const auto file = scratch_file(imported(R"({"images": [)" + images + "]}", coco_options(1 << 16)));
    const auto store = std::make_shared<const store::Store>(*file, false);
    recipe_.source =
        std::make_shared<CocoSource>(store, CocoSource::Tables{2, {}, {}}, std::vector<uint32_t>(), "coco");
    recipe_.image_folder = "/proc/self/fd";
    recipe_.transforms = {ResizeShortestEdge{{9, 33, 70}, 90}, RandomFlip{0.5}};
  }

  [[nodiscard]] EpochPlan plan(int threads) const {
    const auto order = epoch_order(kImages, {.batch_size = 3, .shuffle = true}, 0, {});
    return {recipe_, 0, order, 3, 4, threads, std::make_shared<SlabPool>(2)};
  }

  [[nodiscard]] std::pair<std::string, size_t> pixels_and_failures(int threads) const {
    std::pair<std::string, size_t> result;
    for (Epoch epoch(plan(threads)); !epoch.is_finished();) {
      const auto batch = epoch.next(std::chrono::seconds(1));
      if (!batch) continue;
      result.first += as_text({batch->planes(0).data, batch->planes(batch->samples.size()).data});
      result.second += batch->failed.size();
    }
    return result;
  }

 private:
  std::vector<std::unique_ptr<File>> files_;
  Recipe recipe_;
};

TEST_F(EpochTest, BatchesDoNotDependOnThreads) {
  const auto alone = pixels_and_failures(1);
  EXPECT_EQ(alone.second, kImages / 2);
  EXPECT_TRUE(pixels_and_failures(6) == alone);
}

TEST_F(EpochTest, BatchOutlivesAnAbandonedEpoch) {
  const std::string all = pixels_and_failures(1).first;
  for (int round = 0; round < 20; ++round) {
    const Batch batch = Epoch(plan(4)).next(std::chrono::seconds(60)).value_or(Batch{});
    ASSERT_FALSE(batch.samples.empty());
    EXPECT_TRUE(all.starts_with(as_text({batch.planes(0).data, batch.planes(batch.samples.size()).data})));
  }
}

}  // namespace
}  // namespace onecopy::testing
