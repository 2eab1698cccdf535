#include <gtest/gtest.h>
#include <hwy/targets.h>

#include "encoded_image.h"
#include "image/decode.h"
#include "image/resize.h"
#include "image/resize_scalar.h"
#include "os/error.h"

namespace onecopy::testing {
namespace {

using namespace image;

TEST(Resize, EverySimdLevelMatchesScalarAtOddSizes) {
  std::mt19937 random(5);
  const auto side = [&] { return int(1 + random() % (random() % 4 == 0 ? 9 : 140)); };
  for (int round = 0; round < 300; ++round) {
    const Image source = noise({side(), side()}, random);
    const Size size{side(), side()};
    const Size padded{size.width + round % 3 * 5, size.height + round % 4};
    const bool flip = round % 2 == 0;
    std::vector<uint8_t> expected(padded.pixels() * 3);
    resize_scalar(source, Filter(source.size().width, size.width, flip),
                  Filter(source.size().height, size.height, false), {expected.data(), padded});
    for (const auto target : hwy::SupportedAndGeneratedTargets()) {
      hwy::SetSupportedTargetsForTest(target);
      std::vector<uint8_t> found(expected.size(), 0xaa);
      resize_into(source, size, flip, {found.data(), padded});
      ASSERT_STREQ(simd_level(), hwy::TargetName(target));
      ASSERT_TRUE(found == expected) << simd_level() << ", round " << round;
    }
    hwy::SetSupportedTargetsForTest(0);
  }
}

TEST(Decode, MangledFileIsAnErrorOrHasTheProbedSize) {
  std::mt19937 random(6);
  const Image original = noise({19, 11}, random);
  ASSERT_EQ(probe(as_bytes(as_jpeg(original))).orientation, 6);
  Image decoded;
  int refused = 0;
  for (const std::string& sound : {as_jpeg(original), as_png(original)}) {
    for (int round = 0; round < 2000; ++round) {
      std::vector<uint8_t> file(sound.begin(), sound.end() - int(round % 4 == 0 ? random() % 300 : 0));
      file[random() % file.size()] = uint8_t(random());
      try {
        const Size size = probe(file).size;
        decode(file, decoded);
        ASSERT_EQ(decoded.size(), size);
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 2000);
}

}  // namespace
}  // namespace onecopy::testing
