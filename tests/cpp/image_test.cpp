#include <gtest/gtest.h>

#include "encoded_image.h"
#include "image/decode.h"
#include "os/error.h"

namespace onecopy::testing {
namespace {

using namespace image;

TEST(Image, StartsOnACacheLineSoThatFilesReadIntoItQuickly) {
  Image image;
  for (const int side : {1, 30, 640, 2000}) {
    image.resize({side, side});
    EXPECT_EQ(reinterpret_cast<uintptr_t>(image.row(0)) % 64, 0);
  }
}

TEST(Decode, MangledFileIsAnErrorOrHasTheProbedSize) {
  std::mt19937 random(6);
  const Image original = noise({19, 11}, random);
  ASSERT_EQ(probe(as_bytes(as_jpeg(original))).orientation, 6);
  Decoder decoder;
  int refused = 0;
  for (const std::string& sound : {as_jpeg(original), as_png(original)}) {
    for (int round = 0; round < 2000; ++round) {
      std::vector<uint8_t> file(sound.begin(), sound.end() - int(round % 4 == 0 ? random() % 300 : 0));
      file[random() % file.size()] = uint8_t(random());
      try {
        const ImageInfo info = probe(file);
        ASSERT_EQ(decoder.decode(file, info).size, info.upright_size());
      } catch (const Error&) {
        ++refused;
      }
    }
  }
  EXPECT_GT(refused, 2000);
}

}  // namespace
}  // namespace onecopy::testing
