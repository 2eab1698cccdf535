#include <gtest/gtest.h>

#include "encoded_image.h"
#include "io/folder_storage.h"
#include "os/error.h"
#include "render/task.h"
#include "scratch_file.h"
#include "transforms/picture.h"

namespace onecopy::testing {
namespace {

using namespace pipeline;

class BackendTest : public ::testing::Test {
 protected:
  static constexpr image::Size kSize{9, 6};
  static constexpr image::Size kPadded{5, 4};
  static constexpr image::Format kFormat{.channels_last = true};
  using Memory = std::array<uint8_t, size_t{3} * kPadded.width * kPadded.height>;

  // Plans a mirrored crop of 4 x 3 pixels. The picture is gone by the time that it is rendered.
  static SamplePlan plan_of(uint32_t source) {
    const Conventions conventions;
    Picture picture(conventions, make_layer(kSize, 3, FromSource{source}));
    picture.reframe({GeometryStep::kReframe, image::Rect::of({4, 3}, 2, 1)});
    picture.flip(GeometryStep::kFlip);
    return picture.plan();
  }

  static Memory expected_of(const image::Image& source) {
    Memory memory{};
    for (int y = 0; y < 3; ++y) {
      for (int x = 0; x < 4; ++x)
        std::copy_n(source.row(1 + y) + 3 * (5 - x), 3, &memory[3 * (y * kPadded.width + x)]);
    }
    return memory;
  }

  PixelSource file_source(std::string_view content) {
    files.push_back(scratch_file(content));
    const auto file = std::make_shared<ImageFile>(origin);
    file->open(concat(files.back()->native()), {});
    return {file, nullptr};
  }

  std::shared_ptr<image::Image> new_image() { return std::make_shared<image::Image>(noise(kSize, random)); }

  std::mt19937 random{3};
  ImageOrigin origin{std::make_shared<io::FolderStorage>("/proc/self/fd")};
  std::vector<std::unique_ptr<File>> files;
  Workspace workspace;
};

TEST_F(BackendTest, OnePlanRendersWhateverSourceHasItsNumber) {
  const auto first = new_image();
  const auto second = new_image();
  const std::array<PixelSource, 2> decoded{{{nullptr, second}, {nullptr, first}}};
  const std::array<PixelSource, 2> encoded{{{nullptr, first}, file_source(as_png(*second))}};
  const SamplePlan plan = plan_of(1);
  std::array<Memory, 2> memory{};
  for (Memory& each : memory) each.fill(77);

  RenderTask{&plan, decoded, kPadded, kFormat}.write_image(memory[0].data(), workspace);
  RenderTask{&plan, encoded, kPadded, kFormat}.write_image(memory[1].data(), workspace);
  EXPECT_EQ(memory[0], expected_of(*first));
  EXPECT_EQ(memory[1], expected_of(*second));
}

TEST_F(BackendTest, BadFileFailsOnlyItsOwnTask) {
  const auto pixels = new_image();
  const std::array sources{file_source(as_png(*pixels).substr(0, 70)), file_source(as_png(*pixels))};
  const std::array plans{plan_of(0), plan_of(1)};
  std::array<Memory, 2> memory{};
  const auto write = [&](size_t i) {
    RenderTask{&plans.at(i), sources, kPadded, kFormat}.write_image(memory.at(i).data(), workspace);
  };

  EXPECT_THROW(write(0), Error);
  write(1);
  EXPECT_EQ(memory[1], expected_of(*pixels));
}

}  // namespace
}  // namespace onecopy::testing
