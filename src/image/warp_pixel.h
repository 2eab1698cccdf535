// This is the arithmetic of one pixel of a warp. The rules of pixel.h hold here too.
#pragma once

#include "image/matrix.h"
#include "image/pixel.h"

namespace onecopy::image {

// This describes one row of a warp. Output i comes from (start[0] + i * step[0], start[1] + i * step[1]) in
// the source, both divided by start[2] + i * step[2] if it is projective.
struct WarpRow {
  // It is RGB, with Image::kSlackBytes after it. Places are clamped to 1 pixel from its left and top, and to
  // 2 from its right and bottom, so that every tap lies inside.
  const uint8_t* source;
  std::array<int, 2> source_size;  // width and height
  size_t stride;
  std::array<float, 3> start;
  std::array<float, 3> step;
  bool is_projective;
  bool truncates;  // as Pillow does; OpenCV rounds
  float cubic_a;
};

// Returns what the four products of a bilinear warp lose at most, and half a pixel value if it rounds.
inline uint16_t warp_bias(const WarpRow& row) { return row.truncates ? 5 : 131; }
// Returns the same for a bicubic one, whose floats must not take a flat colour just under its value.
inline float cubic_bias(const WarpRow& row) { return row.truncates ? 0x1p-10F : 0.5F; }

// This finds an output pixel's place in the source, where pixels have their corners on whole numbers.
struct WarpPlaces {
  [[nodiscard]] Point exact(int x, int y) const { return inverse({x + half, y + half}); }
  // Pillow steps in 16.16 fixed point, which decides the pixels near a tie.
  [[nodiscard]] std::array<int64_t, 2> stepped(int x, int y) const {
    return {(origin[0] + down[0] * y + across[0] * x) >> 16, (origin[1] + down[1] * y + across[1] * x) >> 16};
  }

  Matrix inverse;
  double half;      // is added to an output's coordinates
  bool is_stepped;  // whether the nearest pixel is stepped(), and the next three are set
  std::array<int64_t, 2> origin;
  std::array<int64_t, 2> across;
  std::array<int64_t, 2> down;
};

namespace pixel {

// `bounds` has the least x and y, and then the first that are past the end.
template <typename Number>
bool is_within(const std::array<Number, 2>& point, const std::array<int, 4>& bounds) {
  return point[0] >= bounds[0] && point[0] < bounds[2] && point[1] >= bounds[1] && point[1] < bounds[3];
}

// This holds the pixel at the top left of an output's place in the source, and how far past it that place is.
struct Place {
  const uint8_t* pixel;
  float right;
  float below;
};

inline Place place_of(const WarpRow& row, size_t output) {
  const auto along = [&](size_t axis) { return row.start[axis] + row.step[axis] * float(output); };
  const auto clamped = [&](size_t axis) {
    const float at = row.is_projective ? along(axis) / along(2) : along(axis);
    return std::min(at > 1 ? at : 1, float(row.source_size[axis] - 3));
  };
  const float x = clamped(0);
  const float y = clamped(1);
  return {row.source + size_t(int(y)) * row.stride + size_t(int(x)) * 3, x - float(int(x)),
          y - float(int(y))};
}

inline Rgb warped_bilinear(const WarpRow& row, size_t output) {
  const Place place = place_of(row, output);
  const auto right = uint32_t(place.right * 65536);
  const auto below = uint32_t(place.below * 65536);
  const uint32_t both = right * below >> 16;
  const uint32_t neither = std::max(65535 - int(right + below - both), 0);
  const auto level = [&](size_t channel) {
    const auto tap = [&](size_t offset, uint32_t weight) {
      return (uint32_t(place.pixel[offset + channel]) << 8) * weight >> 16;
    };
    const uint32_t sum =
        tap(0, neither) + tap(3, right - both) + tap(row.stride, below - both) + tap(row.stride + 3, both);
    return uint8_t((sum + warp_bias(row)) >> 8);
  };
  return {level(0), level(1), level(2)};
}

inline std::array<float, 4> cubic_weights(float t, float a) {
  const float u = 1 - t;
  const float before = a * t * u * u;
  const float after = a * u * t * t;
  const float first = ((a + 2) * t - (a + 3)) * t * t + 1;
  return {before, first, 1 - before - first - after, after};
}

inline Rgb warped_bicubic(const WarpRow& row, size_t output) {
  const Place place = place_of(row, output);
  const auto across = cubic_weights(place.right, row.cubic_a);
  const auto down = cubic_weights(place.below, row.cubic_a);
  const auto level = [&](size_t channel) {
    float sum = cubic_bias(row);
    for (size_t j = 0; j < 4; ++j) {
      const uint8_t* taps = place.pixel - row.stride - 3 + j * row.stride + channel;
      float line = 0;
      for (size_t k = 0; k < 4; ++k) line = with_tap(line, taps[3 * k], across[k]);
      sum = with_tap(sum, line, down[j]);
    }
    return clipped(int(sum));
  };
  return {level(0), level(1), level(2)};
}

}  // namespace pixel
}  // namespace onecopy::image
