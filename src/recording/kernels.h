// These loops give Pillow's and torch's very bytes. Each exists once for each instruction set, and once in
// the plain form of scalar_kernels.cpp, which says what it computes. `out` is always newly allocated planes,
// or a row of such, unless a kernel says otherwise.
#pragma once

#include <cmath>
#include <span>
#include <vector>

#include "recording/planes.h"

namespace onecopy::recording {

using Table = std::array<uint8_t, 256>;

// These are the weights of a resize along one axis. Output i is the sum over k < taps of
// weights[i * taps + k] * input[first[i] + k], in units of 2^-kBits. `first` never falls, and starts at 0.
// Taps from counts[i] on have the weight 0, and may lie past the last input.
struct Taps {
  static constexpr int kBits = 22;

  int taps = 0;
  std::vector<int> first;
  std::vector<int> counts;
  std::vector<int32_t> weights;
};

// One pass of a box blur weighs the pixels within `radius` by `inner`, and the next one each way by `outer`.
// Both are in units of 2^-24.
struct Box {
  int radius;
  uint32_t inner;
  uint32_t outer;
};

// Its weights run from the bottom row to the top, each from left to right.
struct Convolution {
  std::array<float, 9> weights;
  float offset;
};

// This leads from a pixel of the output to one coordinate in the source, in 16.16 fixed point.
struct FixedAxis {
  [[nodiscard]] int64_t at(int x, int y) const { return start + x * across + y * down; }

  int64_t start;
  int64_t across;
  int64_t down;
};

// A warp leads from a pixel of the output to a place in the source.
struct Warp {
  enum Sampling : uint8_t { kNearest, kFixedNearest, kBilinear, kBicubic };

  // Axis 0 gives the column, and 1 the row.
  [[nodiscard]] FixedAxis fixed_axis(size_t axis) const {
    const auto fixed = [](double value) { return int64_t(std::floor(value * 65536 + 0.5)); };
    const double* m = &map[3 * axis];
    return {fixed(m[2] + m[0] * 0.5 + m[1] * 0.5), fixed(m[0]), fixed(m[1])};
  }

  std::array<double, 8> map;  // the last two are 0 unless it is projective
  bool is_projective;
  Sampling sampling;  // kFixedNearest steps in 16.16 fixed point, which fits
  Size source;
  Rgb outside;
};

// A value becomes (value * factor / divisor - mean) / deviation. Each operation is rounded as float32.
struct Scaling {
  float factor = 1;
  float divisor = 1;
  std::array<float, 3> mean{0, 0, 0};
  std::array<float, 3> deviation{1, 1, 1};
};

struct Kernels {
  // It goes along the rows first, and rounds between the passes. An axis without taps stays as it is.
  void (*resample)(const Planes& in, const Taps* across, const Taps* down, const Planes& out);
  // It makes all the passes along the rows, and then those down. The edges repeat.
  void (*box_blur)(const Planes& in, const Box* across, const Box* down, int passes, const Planes& out);
  // The outermost pixels are copied. `in` has at least three rows and columns.
  void (*convolve)(const Planes& in, const Convolution& convolution, const Planes& out);

  // `in` is the part `held` of the source, which has every pixel that `region` of the output needs.
  void (*warp)(const Planes& in, Rect held, const Warp& warp, Rect region, const Planes& out);
  // out[y][x] = in[rows[y]][columns[x]]
  void (*pick)(const Planes& in, std::span<const int> columns, std::span<const int> rows, const Planes& out);
  void (*transpose)(const Planes& in, const Planes& out);
  void (*reverse)(const uint8_t* in, size_t count, uint8_t* out);

  void (*look_up)(const Planes& in, std::span<const Table> tables, const Planes& out);
  void (*blend)(const Planes& first, const Planes& second, float share_of_second, bool rounds,
                const Planes& out);
  // It goes to Pillow's HSV, adds to the hue modulo 256, and comes back.
  void (*shift_hue)(const Planes& in, uint8_t shift, const Planes& out);
  // It adds to 256 counts.
  void (*count_levels)(const Plane& in, Size size, uint32_t* counts);

  // The rest read or write exactly the caller's memory. Pillow keeps RGB in 4 bytes a pixel.
  void (*pack)(const Planes& in, uint8_t* rgbx);
  void (*unpack)(const uint8_t* rgbx, const Planes& out);
  // The floats are planes without gaps, or with `interleaves` three to a pixel. So are those of `scale`.
  void (*to_floats)(const Planes& in, const Scaling& scaling, bool interleaves, float* out);
  // These two take three channels. `scale` may work in place.
  void (*widen)(const uint8_t* in, size_t pixels, const Scaling& scaling, bool interleaves, float* out);
  void (*scale)(const float* in, size_t pixels, const Scaling& scaling, bool interleaves, float* out);
};

// Returns the best kernels that this processor can run.
const Kernels& kernels();
const Kernels& scalar_kernels();

}  // namespace onecopy::recording
