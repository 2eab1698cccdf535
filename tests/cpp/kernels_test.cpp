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
  at_every_simd_level([&](int64_t target) {
    const bool is_scalar = target == HWY_SCALAR || target == HWY_EMU128;
    ASSERT_STREQ(simd_level(), is_scalar ? "scalar" : hwy::TargetName(target));
    if (!is_scalar) {
      ASSERT_TRUE(make(kernels()) == expected) << simd_level() << ", round " << round;
    }
  });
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

std::vector<uint8_t> random_bytes(size_t count, std::mt19937& random) {
  // Few values make ties and greys, where the hue has its special cases.
  const unsigned step = random() % 4 == 0 ? 85 : 1;
  std::vector<uint8_t> bytes(count);
  std::ranges::generate(bytes, [&] { return uint8_t(random() % 256 / step * step); });
  return bytes;
}

Row thirds_of(std::vector<uint8_t>& all) {
  return {all.data(), &all[all.size() / 3], &all[all.size() / 3 * 2]};
}

TEST(Kernels, EverySplitAndJoinMatchesScalarAtOddSizes) {
  std::mt19937 random(1);
  for (int round = 1; round < 300; ++round) {
    const std::vector<uint8_t> rgb = random_bytes(3 * size_t(round), random);
    const auto both = [&](const Kernels& level) {
      std::vector<uint8_t> planes(rgb.size());
      std::vector<uint8_t> joined(rgb.size());
      level.split(rgb.data(), round, round % 2 == 0, thirds_of(planes));
      level.join(thirds_of(planes), round, joined.data());
      planes.insert(planes.end(), joined.begin(), joined.end());
      return planes;
    };
    expect_same_at_every_level(both, round);
  }
}

TEST(Kernels, EveryChangeOfPlanesMatchesScalar) {
  std::mt19937 random(2);
  for (int round = 0; round < 300; ++round) {
    const size_t count = kMaxVectorBytes * (1 + random() % 40);
    std::vector<uint8_t> before = random_bytes(3 * count, random);
    // A stretch of fill, which the kernels change only once.
    const size_t start = random() % count;
    const size_t length = random() % (count - start);
    for (uint8_t* plane : thirds_of(before)) std::fill_n(plane + start, length, uint8_t(random()));
    const auto offset = [&] { return int16_t(int(random() % 511) - 255); };
    const HsvShift shift{int(random() % 180), uint16_t(random()), uint16_t(random()), offset(), offset()};
    const auto changed = [&](const Kernels& level) {
      std::vector<uint8_t> planes = before;
      std::vector<uint8_t> grey(count);
      level.to_grey(thirds_of(planes), count, grey.data());
      if (round % 3 == 0) level.shift_hue(thirds_of(planes), count, uint8_t(round));
      if (round % 3 != 0)
        level.shift_hsv(thirds_of(planes), count, round % 3 == 1 ? shift : HsvShift{shift.hue},
                        thirds_of(planes));
      planes.insert(planes.end(), grey.begin(), grey.end());
      return planes;
    };
    expect_same_at_every_level(changed, round);
  }
}

TEST(Kernels, EveryBlendAndSmoothingMatchesScalarAtOddSizes) {
  std::mt19937 random(3);
  for (int round = 1; round < 300; ++round) {
    const size_t count = round;
    const std::vector<uint8_t> before = random_bytes(3 * count, random);
    const std::vector<uint8_t> other = random_bytes(count, random);
    const std::vector<uint8_t> rows = random_bytes(3 * (count + 6), random);
    const auto changed = [&](const Kernels& level) {
      std::vector<uint8_t> out = before;
      level.enhance(out.data(), other.data(), count, enhancement_by(float(round) / 90, round % 2 == 0));
      level.blend(&out[count], other.data(), count, round % 257, round % 2 * 128);
      level.smooth(&rows[count + 9], count + 6, count, &out[2 * count]);
      return out;
    };
    expect_same_at_every_level(changed, round);
  }
}

TEST(Kernels, EveryCubicPassMatchesScalarAtOddSizes) {
  std::mt19937 random(4);
  for (int round = 0; round < 200; ++round) {
    const int from = 1 + int(random() % 120);
    const int to = 1 + int(random() % 120);
    const Filter x(Stretch::of(from, to), {0, to}, round % 3 == 0, Interpolation(round % 2),
                   Resample::kBicubic);
    const std::vector<uint8_t> strip = random_bytes(size_t(x.used.size()) * kCubicStrip * 4, random);
    const auto resized = [&](const Kernels& level) {
      const size_t stride = in_whole_vectors(size_t(to) * 3 + 1);
      std::vector<float> across(stride * kCubicStrip);
      level.cubic_across(strip.data(), x, across.data(), stride);
      const std::array<const float*, 4> rows{across.data(), &across[stride], &across[2 * stride],
                                             &across[3 * stride]};
      std::vector<uint8_t> out(stride);
      level.cubic_down(rows, std::array{-0.1F, 0.7F, 0.45F, -0.05F}.data(), size_t(to) * 3, out.data());
      out.resize(size_t(to) * 3);
      return out;
    };
    expect_same_at_every_level(resized, round);
  }
}

TEST(Kernels, EveryWarpMatchesScalarAtOddSizes) {
  std::mt19937 random(6);
  const auto about_zero = [&](float most) { return std::uniform_real_distribution(-most, most)(random); };
  for (int round = 0; round < 400; ++round) {
    const Size size{4 + int(random() % 60), 4 + int(random() % 60)};
    const std::vector<uint8_t> pixels = random_bytes(size.pixels() * 3 + Image::kSlackBytes, random);
    WarpRow row{pixels.data(),
                {size.width, size.height},
                size_t(size.width) * 3,
                {20 + about_zero(30), 20 + about_zero(30), 1},
                {about_zero(0.5), about_zero(0.5), about_zero(0.02F)},
                round % 3 == 0,
                round % 4 < 2,
                round % 4 < 2 ? -1 : -0.75F};
    if (round % 30 == 0) row.start = {0, 5, 0};  // on the horizon, where the places are not numbers
    const size_t count = 1 + random() % 300;
    const auto warped = [&](const Kernels& level) {
      std::vector<uint8_t> out(count * 6);
      level.warp_bilinear(row, count, out.data());
      level.warp_bicubic(row, count, &out[count * 3]);
      return out;
    };
    expect_same_at_every_level(warped, round);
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
