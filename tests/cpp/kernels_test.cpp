#include <gtest/gtest.h>

#include <algorithm>
#include <cstdio>
#include <random>

#include "image/kernels.h"
#include "image/resize.h"
#include "simd_levels.h"

namespace onecopy::testing {
namespace {

using namespace image;

// Calls `make` at every SIMD level, and then with the scalar kernels. All must give the same bytes.
template <typename Make>
void expect_same_at_every_level(Make make, int round) {
  const std::vector<uint8_t> expected = make(scalar_kernels());
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    const bool is_scalar = target == HWY_SCALAR || target == HWY_EMU128;
    ASSERT_STREQ(simd_level(), is_scalar ? "scalar" : hwy::TargetName(target));
    if (!is_scalar) {
      ASSERT_TRUE(make(kernels()) == expected) << simd_level() << ", round " << round;
    }
  }
  hwy::SetSupportedTargetsForTest(0);
}

TEST(Kernels, ThisProcessorHasASimdLevel) {
  EXPECT_STRNE(simd_level(), "scalar");
  for (const auto target : hwy::SupportedAndGeneratedTargets())
    std::printf("  %s\n", hwy::TargetName(target));
}

TEST(Kernels, EveryResizeMatchesScalarAtOddSizes) {
  std::mt19937 random(5);
  const auto side = [&] { return int(1 + random() % (random() % 4 == 0 ? 9 : 110)); };
  const auto coin = [&] { return random() % 2 == 0; };
  for (int round = 0; round < 400; ++round) {
    const Size from{side(), side()};
    const Size to = coin() ? Size{side(), side()} : Size{from.width + side() - 1, from.height + side() / 8};
    const auto interpolation = coin() ? Interpolation::kPillow : Interpolation::kOpenCv;
    const Filter x(Stretch::of(from.width, to.width), {0, to.width}, coin(), interpolation);
    const Filter y(Stretch::of(from.height, to.height), {0, to.height}, false, interpolation);
    if (std::max(x.taps, y.taps) > kMaxFixedTaps) continue;
    const Format format = round % 5 == 0 ? Format{.channels_last = true, .channels = 1}
                                         : Format{.channels_last = coin(), .bgr = coin()};
    // Of the exact size, so that a sanitizer sees any read past it.
    std::vector<uint8_t> pixels(from.pixels() * format.channels);
    std::ranges::generate(pixels, [&] { return uint8_t(random()); });
    const View source{pixels.data(), from, size_t(from.width) * format.channels, format.channels};
    const Size size{to.width + round % 3, to.height + round % 2};
    const Size padded{size.width + round % 7 / 4 * 5, size.height + round % 4 / 3};
    expect_same_at_every_level(
        [&, stale = uint8_t{0}](const Kernels& level) mutable {
          std::vector<uint8_t> out(padded.pixels() * format.channels, ++stale);
          RowWriter writer(
              {out.data(), format, padded, size, Rect::of(to, round % 3 / 2, round % 2), {9, 8, 7}});
          (x.shrinks || y.shrinks ? level.shrink : level.enlarge)(source.part({x.used, y.used}), x, y,
                                                                  writer);
          writer.finish();
          return out;
        },
        round);
  }
}

TEST(Kernels, EveryConversionMatchesScalarAtOddSizes) {
  std::mt19937 random(8);
  const auto between = [&](float low, float high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int round = 0; round < 600; ++round) {
    const size_t count = 1 + random() % 70;
    // Few levels make ties and greys, where the hue has its special cases.
    std::vector<uint8_t> levels(3 * count);
    std::ranges::generate(levels, [&] { return uint8_t(round % 7 == 0 ? random() % 2 * 255 : random()); });
    const Format format{std::array{Depth::kUint8, Depth::kFloat16, Depth::kFloat32}[round % 3],
                        random() % 2 == 0,
                        random() % 2 == 0,
                        {0, between(0, 200), 255},
                        {round % 5 == 0 ? 1e-6F : 1, between(0, 1), round % 4 == 0 ? 1e3F : 0.02F}};
    std::optional<Distortion> distortion;
    if (round % 2 == 0) {
      distortion = {between(-32, 32), between(0.5, 1.5), between(0.5, 1.5), between(-180, 180),
                    between(0.5, 1.5)};
      std::ranges::shuffle(distortion->order, random);
    }
    expect_same_at_every_level(
        [&](const Kernels& level) {
          std::vector<uint8_t> out(count * format.pixel_bytes());
          const auto thirds = [](std::vector<uint8_t>& all) {
            return Row{all.data(), &all[all.size() / 3], &all[all.size() / 3 * 2]};
          };
          level.convert(thirds(levels), count, format, distortion, thirds(out));
          return out;
        },
        round);
  }
}

TEST(Kernels, EveryClearingMatchesScalarAtOddPlaces) {
  for (int round = 0; round < 300; ++round) {
    const auto cleared = [&](const Kernels& level) {
      std::vector<uint8_t> out(400, 1);
      level.clear(&out[round % 67], round);
      return out;
    };
    expect_same_at_every_level(cleared, round);
  }
}

}  // namespace
}  // namespace onecopy::testing
