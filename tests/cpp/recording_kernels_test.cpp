#include <gtest/gtest.h>

#include <cstring>

#include "recording_draws.h"
#include "simd_levels.h"

namespace onecopy::recording {
namespace {

// `make` takes kernels, and returns what they made.
template <typename Make>
void expect_scalar_result(Make make) {
  const auto expected = make(scalar_kernels());
  testing::at_every_simd_level([&](int64_t target) {
    if (&kernels() == &scalar_kernels()) return;
    ASSERT_TRUE(make(kernels()) == expected) << hwy::TargetName(target);
  });
}

// `write` takes kernels and new planes. Those differ each time, so that a pixel that was left out shows.
template <typename Write>
void expect_scalar_planes(Size size, int count, Write write) {
  uint8_t stale = 0;
  expect_scalar_result([&](const Kernels& level) {
    const Planes out = Planes::allocate(size, count);
    ++stale;
    out.fill({stale, stale, stale});
    write(level, out);
    return bytes_of(out);
  });
}

// The floats have no slack, so that a sanitizer sees any access past them. Their bits are compared.
template <typename Write>
void expect_scalar_floats(size_t count, Write write) {
  float stale = 0;
  expect_scalar_result([&](const Kernels& level) {
    std::vector<float> out(count, ++stale);
    write(level, out.data());
    std::vector<uint32_t> bits(count);
    std::memcpy(bits.data(), out.data(), count * sizeof(float));
    return bits;
  });
}

template <typename Round>
void in_rounds(int count, Round round) {
  for (int seed = 0; seed < count && !::testing::Test::HasFailure(); ++seed) {
    SCOPED_TRACE(seed);
    Draws draws(seed);
    round(draws);
  }
}

// The weights of an output add up to one or nearly, and some are negative.
Taps drawn_taps(Draws& draws, int inputs, int outputs) {
  constexpr int kOne = 1 << Taps::kBits;
  Taps made;
  made.taps = std::min(inputs, draws.one_in(8) ? draws.between(1, 150) : 1 << draws.between(0, 3));
  made.weights.resize(size_t(outputs) * made.taps);
  for (int output = 0; output < outputs; ++output) {
    made.first.push_back(output * inputs / outputs);
    const int count = std::clamp(made.taps - draws.between(0, 1), 1, inputs - made.first.back());
    made.counts.push_back(count);
    int32_t* weights = &made.weights[size_t(output) * made.taps];
    weights[0] = kOne + (draws.one_in(4) ? draws.between(-1, 1) : 0);
    const int most = kOne / std::max(count - 1, 1);
    for (int k = 1; k < count; ++k) {
      weights[k] = draws.one_in(8) ? most * draws.between(0, 2) / 2 : draws.between(-most / 3, most);
      weights[0] -= weights[k];
    }
  }
  return made;
}

void expect_scalar_resampling(Draws& draws, const Planes& in, Size size, bool is_across, bool is_down) {
  const Taps across = drawn_taps(draws, in.size.width, size.width);
  const Taps down = drawn_taps(draws, in.size.height, size.height);
  expect_scalar_planes({is_across ? size.width : in.size.width, is_down ? size.height : in.size.height},
                       in.count, [&](const Kernels& level, const Planes& out) {
                         level.resample(in, is_across ? &across : nullptr, is_down ? &down : nullptr, out);
                       });
}

Planes drawn_planes(Draws& draws) {
  const Size size = draws.size();
  return draws.planes(size, draws.channels());
}

TEST(RecordingKernels, ResampleMatchesScalarWithAnyTaps) {
  in_rounds(100, [](Draws& draws) {
    const Planes in = drawn_planes(draws);
    const Size size = draws.size();
    const bool is_across = !draws.one_in(4);
    expect_scalar_resampling(draws, in, size, is_across, !draws.one_in(4));
  });
}

TEST(RecordingKernels, ResampleMatchesScalarOverManyBands) {
  in_rounds(20, [](Draws& draws) {
    const Planes in = draws.planes({5, draws.between(500, 1200)}, 1);
    expect_scalar_resampling(draws, in, {7, draws.side()}, true, true);
  });
}

TEST(RecordingKernels, ResampleMatchesScalarWhereItFetchesAhead) {
  in_rounds(2, [](Draws& draws) {
    const Planes in = Planes::allocate({4000, 300}, 1).part(Rect::of({70, 300}, 3930, 0));
    in.copy_from(draws.noise(in.size, 1));
    expect_scalar_resampling(draws, in, {70, 31}, false, true);
  });
}

TEST(RecordingKernels, BoxBlurMatchesScalarAtAnyRadius) {
  in_rounds(50, [](Draws& draws) {
    const bool is_wide = draws.one_in(5);
    const auto drawn_box = [&] {
      constexpr uint32_t kOne = 1 << 24;
      const int radius = draws.between(0, is_wide ? 100 : 3);
      const auto inner = uint32_t(kOne / (2 * radius + 1 + (draws.one_in(3) ? 0 : draws.real(0, 2))));
      return Box{radius, inner, (kOne - (2 * radius + 1) * inner) / 2};
    };
    const std::array boxes{drawn_box(), drawn_box()};
    const Box* across = draws.one_in(4) ? nullptr : &boxes[0];
    const Box* down = draws.one_in(4) ? nullptr : &boxes[1];
    const int passes = draws.between(1, 3);
    const Planes in = is_wide ? draws.planes({draws.side(), 11}, 1) : drawn_planes(draws);
    expect_scalar_planes(in.size, in.count, [&](const Kernels& level, const Planes& out) {
      level.box_blur(in, across, down, passes, out);
    });
  });
}

TEST(RecordingKernels, TheWidestBoxLeavesWhiteAsItIs) {
  constexpr Rgb kWhite{255, 255, 255};
  const Planes white = Planes::constant({19, 3}, 1, kWhite);
  const Box box{100, (1 << 24) / 201, (1 << 24) % 201 / 2};
  testing::at_every_simd_level([&](int64_t) {
    const Planes out = Planes::allocate(white.size, 1);
    kernels().box_blur(white, &box, &box, 3, out);
    EXPECT_EQ(bytes_of(out), bytes_of(white));
  });
}

TEST(RecordingKernels, ConvolveMatchesScalar) {
  in_rounds(40, [](Draws& draws) {
    const Size size{std::max(draws.side(), 3), draws.between(3, 20)};
    const Planes in = draws.planes(size, draws.channels());
    const Convolution convolution = draws.convolution();
    expect_scalar_planes(size, in.count, [&](const Kernels& level, const Planes& out) {
      level.convolve(in, convolution, out);
    });
  });
}

TEST(RecordingKernels, WarpMatchesScalarWithEverySampling) {
  in_rounds(100, [](Draws& draws) {
    const Planes in = drawn_planes(draws);
    const auto sampling = Warp::Sampling(draws.between(Warp::kNearest, Warp::kBicubic));
    const bool is_projective = sampling != Warp::kFixedNearest && draws.one_in(2);
    const Warp warp{draws.map(is_projective), is_projective, sampling, in.size, draws.color()};
    const Rect region = draws.region({150, 40});
    expect_scalar_planes(region.size(), in.count, [&](const Kernels& level, const Planes& out) {
      level.warp(in, Rect::of(in.size), warp, region, out);
    });
  });
}

TEST(RecordingKernels, PickMatchesScalarInAnyOrder) {
  in_rounds(40, [](Draws& draws) {
    const Planes in = drawn_planes(draws);
    const auto drawn_places = [&](int inputs) {
      std::vector<int> places(draws.side());
      for (int& place : places) place = draws.between(0, inputs - 1);
      if (!draws.one_in(4)) std::ranges::sort(places);
      if (draws.one_in(2)) std::ranges::reverse(places);
      return places;
    };
    const auto columns = drawn_places(in.size.width);
    const auto rows = drawn_places(in.size.height);
    expect_scalar_planes(
        {int(columns.size()), int(rows.size())}, in.count,
        [&](const Kernels& level, const Planes& out) { level.pick(in, columns, rows, out); });
  });
}

TEST(RecordingKernels, TransposeAndReverseMatchScalar) {
  in_rounds(40, [](Draws& draws) {
    const Planes in = drawn_planes(draws);
    expect_scalar_planes({in.size.height, in.size.width}, in.count,
                         [&](const Kernels& level, const Planes& out) { level.transpose(in, out); });
    expect_scalar_planes({in.size.width, 1}, 1, [&](const Kernels& level, const Planes& out) {
      level.reverse(in[0].data, in.size.width, out[0].data);
    });
  });
}

TEST(RecordingKernels, LookUpAndCountsMatchScalar) {
  in_rounds(30, [](Draws& draws) {
    const Planes in = drawn_planes(draws);
    const auto tables = draws.tables();
    expect_scalar_planes(in.size, in.count, [&](const Kernels& level, const Planes& out) {
      level.look_up(in, std::span(tables).first(in.count), out);
    });
    expect_scalar_result([&](const Kernels& level) {
      std::vector<uint32_t> counts(256, 7);
      level.count_levels(in[0], in.size, counts.data());
      return counts;
    });
  });
}

TEST(RecordingKernels, BlendMatchesScalarWithinAndBeyondItsImages) {
  in_rounds(40, [](Draws& draws) {
    const Planes first = drawn_planes(draws);
    const Planes second = draws.planes(first.size, first.count);
    const auto share = float(draws.one_in(5) ? draws.real(-9e5, 9e5) : draws.real(-1, 2));
    for (const bool rounds : {false, true}) {
      expect_scalar_planes(first.size, first.count, [&](const Kernels& level, const Planes& out) {
        level.blend(first, second, share, rounds, out);
      });
    }
  });
}

TEST(RecordingKernels, ShiftHueMatchesScalar) {
  in_rounds(30, [](Draws& draws) {
    const Planes in = draws.planes(draws.size(), 3);
    const uint8_t shift = draws.byte();
    expect_scalar_planes(in.size, 3,
                         [&](const Kernels& level, const Planes& out) { level.shift_hue(in, shift, out); });
  });
}

TEST(RecordingKernels, PackAndUnpackMatchScalarWithinExactMemory) {
  in_rounds(40, [](Draws& draws) {
    const Planes in = draws.planes(draws.size(), 3);
    uint8_t stale = 0;
    expect_scalar_result([&](const Kernels& level) {
      std::vector<uint8_t> rgbx(4 * in.size.pixels(), ++stale);
      level.pack(in, rgbx.data());
      return rgbx;
    });
    std::vector<uint8_t> rgbx(4 * in.size.pixels());
    std::ranges::generate(rgbx, [&] { return draws.byte(); });
    expect_scalar_planes(in.size, 3,
                         [&](const Kernels& level, const Planes& out) { level.unpack(rgbx.data(), out); });
  });
}

Scaling drawn_scaling(Draws& draws) {
  Scaling made;
  if (draws.one_in(3)) made.factor = 1 / 255.0F;
  if (draws.one_in(2)) made.divisor = 255;
  if (draws.one_in(3)) return made;
  for (float& mean : made.mean) mean = float(draws.real(-1, 120));
  for (float& deviation : made.deviation) deviation = draws.one_in(3) ? 1 : float(draws.real(0.1, 60));
  return made;
}

TEST(RecordingKernels, FloatsHaveTheScalarBitsInBothLayouts) {
  in_rounds(80, [](Draws& draws) {
    const Size size{draws.side(), draws.between(1, 4)};
    const size_t pixels = size.pixels();
    const Scaling scaling = drawn_scaling(draws);
    const bool interleaves = draws.one_in(2);
    const Planes in = draws.planes(size, draws.channels());
    expect_scalar_floats(pixels * in.count, [&](const Kernels& level, float* out) {
      level.to_floats(in, scaling, interleaves, out);
    });

    std::vector<uint8_t> bytes(3 * pixels);
    std::ranges::generate(bytes, [&] { return draws.byte(); });
    expect_scalar_floats(3 * pixels, [&](const Kernels& level, float* out) {
      level.widen(bytes.data(), pixels, scaling, interleaves, out);
    });

    std::vector<float> floats(3 * pixels);
    std::ranges::generate(floats, [&] { return float(draws.real(-300, 300)); });
    const bool is_in_place = draws.one_in(2);
    expect_scalar_floats(3 * pixels, [&](const Kernels& level, float* out) {
      if (is_in_place) std::ranges::copy(floats, out);
      level.scale(is_in_place ? out : floats.data(), pixels, scaling, interleaves, out);
    });
  });
}

}  // namespace
}  // namespace onecopy::recording
