#include <gtest/gtest.h>

#include <map>
#include <random>

#include "engine/engine.h"
#include "engine/point_job.h"
#include "io/folder_storage.h"
#include "points/box_grid.h"
#include "scratch_file.h"
#include "simd_levels.h"
#include "store/writer.h"

namespace onecopy::testing {
namespace {

using points::Box;
using points::Footprint;

Box box_at(float x, float y, float length, float width, float yaw = 0) {
  return {x, y, 0, length, width, 2, yaw, 0, 0};
}

TEST(Footprints, CollideIfTheyCrossOrOneHoldsTheOther) {
  const auto collide = [](const Box& first, const Box& second) {
    const bool found = Footprint(first).collides_with(Footprint(second));
    EXPECT_EQ(Footprint(second).collides_with(Footprint(first)), found);
    return found;
  };
  EXPECT_TRUE(collide(box_at(0, 0, 10, 1), box_at(0, 0, 10, 1, 1.5F)));  // no corner lies in the other
  EXPECT_TRUE(collide(box_at(0, 0, 10, 10), box_at(1, 1, 1, 1, 0.3F)));
  EXPECT_FALSE(collide(box_at(0, 0, 10, 1, 0.8F), box_at(2, -2, 10, 1, 0.8F)));  // only their bounds meet
  EXPECT_FALSE(collide(box_at(3, 4, 4, 2, 0.5F), box_at(3, 4, 4, 2, 0.5F)));
}

TEST(BoxGridTest, FindsTheFirstOfManyBoxesThatHoldsAPoint) {
  std::mt19937 random(1);
  const auto between = [&](float low, float high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  std::vector<Box> boxes(150);
  for (Box& box : boxes) {
    box = {between(-30, 30),
           between(-20, 20),
           between(-2, 0),
           between(0, 9),
           between(0, 4),
           between(0, 3),
           between(-7, 7),
           0,
           0};
  }
  const points::BoxGrid grid(boxes);
  const auto first_holding = [&](points::Place place) {
    const auto holds = [&](const Box& box) {
      const auto [along, across] = points::Turn::by(-box.yaw)(place[0] - box.x, place[1] - box.y);
      return std::abs(along) < box.length / 2 && std::abs(across) < box.width / 2 && place[2] > box.z &&
             place[2] < box.z + box.height;
    };
    return size_t(std::ranges::find_if(boxes, holds) - boxes.begin());
  };
  size_t held = 0;
  for (int round = 0; round < 40; ++round) {
    points::Block block{};
    for (size_t i = 0; i < points::Block::kSize; ++i) {
      block.axes[0][i] = i < 3 ? std::array{NAN, HUGE_VALF, -HUGE_VALF}.at(i) : between(-40, 40);
      block.axes[1][i] = between(-30, 30);
      block.axes[2][i] = between(-3, 4);
    }
    std::vector found(points::Block::kSize, boxes.size());
    grid.for_each_held(block, found.size(), [&](size_t i, size_t box) {
      found[i] = box;
      ++held;
    });
    for (size_t i = 0; i < found.size(); ++i) ASSERT_EQ(found[i], first_holding(block.at(i)));
  }
  EXPECT_GT(held, 300);
}

class EngineOfPoints : public ::testing::Test {
 protected:
  using Record = std::map<std::string, std::string>;
  static constexpr size_t kFrames = 12;

  template <typename Item>
  static std::string bytes_of_all(const std::vector<Item>& items) {
    return std::string(
        as_text({reinterpret_cast<const uint8_t*>(items.data()), items.size() * sizeof(Item)}));
  }

  static std::shared_ptr<const store::Store> stored(const std::vector<Record>& records) {
    const auto file = scratch_file();
    const store::TableSpec spec;
    store::Writer writer(*file);
    store::Encoder encoder;
    encoder.start_block(spec);
    for (const Record& record : records) {
      encoder.start_row();
      const auto dict = encoder.start_dict();
      for (const auto& [name, bytes] : record) {
        encoder.key(name);
        encoder.sized(store::Tag::kBytes, as_bytes(bytes));
      }
      encoder.finish_dict(dict);
    }
    writer.append(writer.add_table(spec), encoder.finish_block());
    writer.finish();
    return std::make_shared<const store::Store>(*file, false);
  }

  static Record with_boxes(const std::vector<Box>& boxes) {
    return {{"boxes", bytes_of_all(boxes)}, {"labels", bytes_of_all(std::vector<int64_t>(boxes.size()))}};
  }

  // Seven objects lie too far apart to collide.
  static std::shared_ptr<const store::Store> objects() {
    std::vector<Record> records;
    for (int i = 0; i < 7; ++i) {
      records.push_back(with_boxes({box_at(float(5 * i - 15), 9, 3, 2)}));
      records.back()["points"] = bytes_of_all(std::vector<float>{0, 0, 1, 7});
    }
    return stored(records);
  }

  // Of every six frames one has no box, one no point, one is cut short, and one is missing.
  std::shared_ptr<const store::Store> frames() {
    std::mt19937 random(2);
    std::vector<Record> records;
    for (size_t i = 0; i < kFrames; ++i) {
      std::vector<float> numbers(i % 6 == 1 ? 0 : 4 * (100 + i) - (i % 6 == 2 ? 1 : 0));
      for (float& number : numbers) number = random() % 50 == 0 ? NAN : float(random() % 4000) / 100 - 20;
      files_.push_back(scratch_file(bytes_of_all(numbers)));
      records.push_back(with_boxes(i % 6 == 0 ? std::vector<Box>() : std::vector{box_at(0, -5, 4, 2)}));
      records.back()["path"] = concat(i % 6 == 3 ? -1 : files_.back()->native());
    }
    return stored(records);
  }

  std::string epoch(int threads) {
    if (!recipe_) {
      const points::Layout layout{4, {3}};
      const points::Range range{-18, -18, -18, 18, 18, 18};
      const auto listed = frames();
      const auto database = std::make_shared<points::ObjectDatabase>(
          objects(), std::vector<points::Quota>{{0, 4, 0, 7}}, 1, *listed);
      recipe_ = std::make_shared<points::Recipe>(points::Recipe{
          listed,
          std::make_shared<io::FolderStorage>("/proc/self/fd"),
          layout,
          points::Sweeps{layout, 2, false, true, true},
          {points::Paste{database, layout, false}, points::ObjectNoise{{1, 1, 0.5}, {-1, 1}, 9},
           points::Mirror{0.5, 0.5}, points::GlobalMove{{-1, 1}, {0.9, 1.1}, true, {1, 1, 1}},
           points::BoxFilter{range}, points::LabelFilter{1}},
          range,
          true,
          100});
    }
    pipeline::Engine engine(pipeline::Capacity{threads, threads});
    const pipeline::SlabPools pools = pipeline::make_slab_pools(0);
    for (pipeline::Key first = 0; first < kFrames; first += 3) {
      engine.submit(std::make_unique<pipeline::PointJob>(recipe_, 0, std::array{first, first + 1, first + 2},
                                                         pipeline::BatchMemory(pools)));
    }
    std::string content;
    for (size_t left = kFrames / 3; left > 0 && engine.wait(std::chrono::seconds(60)); --left) {
      const auto job = engine.take().job;
      const pipeline::FinishedPoints& batch = dynamic_cast<pipeline::PointJob&>(*job).result;
      for (const pipeline::PointSample& sample : batch.samples) {
        EXPECT_FALSE(sample.instances.empty());
        content += as_text({sample.points.get(), sample.point_count * 4 * sizeof(float)});
      }
      for (const Error& error : batch.failures) content += error.what();
    }
    return content;
  }

 private:
  std::vector<std::unique_ptr<File>> files_;
  std::shared_ptr<const points::Recipe> recipe_;
};

TEST_F(EngineOfPoints, BatchesDoNotDependOnThreads) {
  const std::string alone = epoch(1);
  EXPECT_GT(alone.size(), 5000);
  EXPECT_NE(alone.find("no whole number of points"), std::string::npos);
  EXPECT_NE(alone.find("No such file"), std::string::npos);
  for (int round = 0; round < 10; ++round) EXPECT_TRUE(epoch(5) == alone);
}

TEST_F(EngineOfPoints, EverySimdLevelGivesTheSameBytes) {
  const std::string best = epoch(1);
  at_every_simd_level([&](auto target) { EXPECT_TRUE(epoch(1) == best) << hwy::TargetName(target); });
}

// A cursor that takes three of seven objects gives three, three and one.
TEST_F(EngineOfPoints, CursorRunsOutAsOftenAsTheFrameworks) {
  const points::ObjectDatabase database(objects(), {{0, 3, 0, 7}}, 1, *stored({with_boxes({})}));
  std::map<size_t, int> counts;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    pipeline::Random random{seed};
    ++counts[database.objects_for({}, random).size()];
  }
  EXPECT_NEAR(counts[1], 1000, 100);
  EXPECT_EQ(counts[1] + counts[3], 3000);
}

}  // namespace
}  // namespace onecopy::testing
