// This is the GPU's one kernel, as a function of its thread's index, so that a loop on the host can run it
// too. NVRTC compiles it: see image/pixel.h.
//
// One launch runs a level of a batch. No operation of a level touches what another of them writes, and no
// thread waits for another.
#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>

#include "render/cuda/ops.h"
#include "transforms/noise.h"

namespace onecopy::cuda {
namespace kernel {

namespace pixel = image::pixel;
using image::Rgb;

template <typename Details>
const Details& details_of(const Op& op) {
  return *reinterpret_cast<const Details*>(op.details);
}

inline uint8_t* at(const Plane& plane, int x, int y) {
  return plane.data + size_t(y) * plane.stride + size_t(x) * 3;
}

inline Rgb read(const Plane& plane, int x, int y) {
  const uint8_t* values = at(plane, x, y);
  return {values[0], values[1], values[2]};
}

inline void write(const Op& op, int x, int y, Rgb rgb) {
  uint8_t* values = at(op.out, x, y);
  values[0] = rgb[0];
  values[1] = rgb[1];
  values[2] = rgb[2];
}

template <typename Level>
Rgb each_channel(Level level) {
  return {level(0), level(1), level(2)};
}

inline void count(const Op& op, int channel, uint8_t level) {
  uint32_t* counter = reinterpret_cast<uint32_t*>(op.out.data) + channel * 256 + level;
#ifdef __CUDACC_RTC__
  atomicAdd(counter, 1U);
#else
  ++*counter;
#endif
}

inline void make_table(const Op& op, int channel) {
  const auto& tabling = details_of<Tabling>(op);
  const auto* counts = reinterpret_cast<const uint32_t*>(op.in.data);
  uint8_t* table = op.out.data + channel * 256;
  if (op.kind != Kind::kContrast)
    return pixel::table_by_histogram(counts + channel * 256, tabling.pixels, op.kind == Kind::kEqualize,
                                     table);
  uint64_t sum = 0;
  for (int level = 0; level < 256; ++level) sum += uint64_t{counts[level]} * level;
  const uint8_t mean = pixel::mean_level(sum, tabling.pixels);
  for (int level = 0; level < 256; ++level)
    table[level] = pixel::enhanced(uint8_t(level), mean, tabling.contrast);
}

inline Rgb picked(const Op& op, int x, int y) {
  const auto& picking = details_of<Picking>(op);
  const int column = picking.columns.in(op)[x];
  const int row = picking.rows.in(op)[y];
  return column < 0 || row < 0 ? picking.fill : read(op.in, column, row);
}

inline void repeat_edge(const Op& op, int x, int y) {
  const auto& inner = details_of<Bounds>(op);
  if (pixel::is_within(std::array<int, 2>{x, y}, inner)) return;
  write(op, x, y, read(op.out, std::clamp(x, inner[0], inner[2] - 1), std::clamp(y, inner[1], inner[3] - 1)));
}

// The outermost pixels stay as they are.
inline Rgb sharpened(const Op& op, int x, int y) {
  if (x == 0 || y == 0 || x == op.width - 1 || y == op.height - 1) return read(op.in, x, y);
  return each_channel([&](int channel) {
    const uint8_t* value = at(op.in, x, y) + channel;
    return pixel::enhanced(*value, pixel::smoothed(value, op.in.stride), details_of<image::Enhancement>(op));
  });
}

// This is for the kinds that change a pixel in place.
inline Rgb changed(const Op& op, int x, int y) {
  const Rgb rgb = read(op.out, x, y);
  switch (op.kind) {
    case Kind::kBlend: {
      const auto& by = details_of<Blending>(op);
      const Rgb other = read(op.in, x, y);
      return each_channel(
          [&](int each) { return pixel::blended(rgb[each], other[each], by.weight, by.bias); });
    }
    case Kind::kShiftHsv:
      return pixel::shifted(rgb, details_of<image::HsvShift>(op));
    case Kind::kShiftHue:
      return pixel::with_hue_shifted(rgb, details_of<uint8_t>(op));
    case Kind::kSaturate: {
      const uint8_t grey = pixel::grey_of(rgb);
      return each_channel(
          [&](int each) { return pixel::enhanced(rgb[each], grey, details_of<image::Enhancement>(op)); });
    }
    case Kind::kReorder:
      return pixel::reordered(rgb, details_of<std::array<int, 3>>(op));
    case Kind::kDistort: {
      const pixel::Numbers numbers =
          pixel::converted(rgb, image::Format{}, &details_of<image::Distortion>(op));
      return each_channel([&](int each) { return uint8_t(numbers[each]); });
    }
    default:
      return each_channel([&](int each) { return op.in.data[each * 256 + rgb[each]]; });
  }
}

inline Rgb warped(const Op& op, int x, int y) {
  const auto& warp = details_of<Warping>(op);
  const WarpLine& line = warp.lines.in(op)[y];
  const int column = warp.out_corner[0] + x;
  const int row = warp.out_corner[1] + y;
  if (column < line.begin || column >= line.end) return warp.fill;
  if (op.kind == Kind::kWarpNearest) {
    const auto nearest = [&](const auto& place) {
      if (!pixel::is_within(place, warp.known)) return warp.fill;
      return read(op.in, int(place[0]) - warp.in_corner[0], int(place[1]) - warp.in_corner[1]);
    };
    return warp.places.is_stepped ? nearest(warp.places.stepped(column, row))
                                  : nearest(warp.places.exact(column, row));
  }
  if (warp.cuts_edges && !pixel::is_within(warp.places.exact(column, row), warp.known)) return warp.fill;
  image::WarpRow along = warp.row;
  along.source = op.in.data;
  along.start = line.start;
  const auto output = size_t(column - line.begin);
  return op.kind == Kind::kWarpBicubic ? pixel::warped_bicubic(along, output)
                                       : pixel::warped_bilinear(along, output);
}

// `x` and `y` count the picture's pixels.
inline Rgb resized(const Op& op, const Writing& writing, int x, int y) {
  const uint8_t* corner = at(op.in, writing.x.first.in(op)[x], writing.y.first.in(op)[y]);
  const int columns = writing.x.counts.in(op)[x];
  const int rows = writing.y.counts.in(op)[y];
  const size_t across = size_t(x) * writing.x.taps;
  const size_t down = size_t(y) * writing.y.taps;
  return each_channel([&](int channel) {
    const auto level = [&](int column, int row) { return corner[row * op.in.stride + column * 3 + channel]; };
    if (op.kind == Kind::kCubic) {
      return pixel::float_level(rows, writing.y.weights.in(op) + down, [&](int row) {
        return pixel::cubic_sum(columns, writing.x.cubic_weights.in(op) + across,
                                writing.rounds_between_passes,
                                [&](int column) { return level(column, row); });
      });
    }
    if (op.kind == Kind::kShrinkFar) {
      return pixel::float_level(columns, writing.x.weights.in(op) + across, [&](int column) {
        float sum = 0;
        for (int row = 0; row < rows; ++row)
          sum = pixel::with_tap(sum, level(column, row), writing.y.weights.in(op)[down + row]);
        return sum;
      });
    }
    const uint16_t* x_weights = writing.x.fixed_weights.in(op) + across;
    const uint16_t* y_weights = writing.y.fixed_weights.in(op) + down;
    if (op.kind == Kind::kEnlarge)
      return pixel::linear_level(columns, x_weights, rows, y_weights, writing.bias, level);
    return pixel::linear_level(rows, y_weights, columns, x_weights, writing.bias,
                               [&](int row, int column) { return level(column, row); });
  });
}

inline pixel::Numbers numbers_at(const Op& op, const Writing& writing, int x, int y) {
  if (x >= writing.size[0] || y >= writing.size[1]) return {};
  const Bounds& picture = writing.picture;
  if (!pixel::is_within(std::array<int, 2>{x, y}, picture)) return writing.fill;
  const int column = writing.flips ? picture[2] - 1 - x : x - picture[0];
  const int row = writing.is_upside_down ? picture[3] - 1 - y : y - picture[1];
  Rgb rgb = op.kind == Kind::kPlace ? read(op.in, column, row) : resized(op, writing, column, row);
  if (writing.has_hsv) rgb = pixel::shifted(rgb, writing.hsv);
  return pixel::converted(rgb, writing.format, writing.has_distortion ? &writing.distortion : nullptr);
}

// `place` counts the pixels of an image that has `pixels` in all.
inline void store(uint8_t* data, const image::Format& format, size_t pixels, size_t place,
                  const pixel::Numbers& numbers) {
  for (size_t channel = 0; channel < 3; ++channel) {
    const size_t index = format.channels_last ? place * 3 + channel : channel * pixels + place;
    if (format.depth == image::Depth::kFloat32) {
      reinterpret_cast<uint32_t*>(data)[index] = numbers[channel];
    } else if (format.depth == image::Depth::kFloat16) {
      reinterpret_cast<uint16_t*>(data)[index] = uint16_t(numbers[channel]);
    } else {
      data[index] = uint8_t(numbers[channel]);
    }
  }
}

inline void erase(const Op& op, int x, int y) {
  const auto& erasing = details_of<Erasing>(op);
  const Rgb levels = each_channel([&](int channel) {
    return erasing.is_noise ? pipeline::noise_level(erasing.seed, (uint64_t(y) * 3 + channel) * op.width + x)
                            : uint8_t(pipeline::kNoiseMean);
  });
  const auto width = size_t(erasing.padded[0]);
  store(op.out.data, erasing.format, width * erasing.padded[1],
        (erasing.corner[1] + y) * width + erasing.corner[0] + x,
        pixel::converted(levels, erasing.format, nullptr));
}

inline void make_pixel(const Op& op, int x, int y) {
  switch (op.kind) {
    case Kind::kPaint:
      return write(op, x, y, details_of<Rgb>(op));
    case Kind::kCopy:
      return write(op, x, y, read(op.in, x, y));
    case Kind::kCopyWhere:
      if (op.other.data[y * op.other.stride + x] != 0) write(op, x, y, read(op.in, x, y));
      return;
    case Kind::kPick:
      return write(op, x, y, picked(op, x, y));
    case Kind::kTranspose:
      return write(op, x, y, read(op.in, y, x));
    case Kind::kRepeatEdges:
      return repeat_edge(op, x, y);
    case Kind::kSharpen:
      return write(op, x, y, sharpened(op, x, y));
    case Kind::kBlend:
    case Kind::kShiftHsv:
    case Kind::kShiftHue:
    case Kind::kSaturate:
    case Kind::kReorder:
    case Kind::kDistort:
    case Kind::kLookUp:
      return write(op, x, y, changed(op, x, y));
    case Kind::kCount:
      for (int channel = 0; channel < 3; ++channel) count(op, channel, at(op.in, x, y)[channel]);
      return;
    case Kind::kCountGrey:
      return count(op, 0, pixel::grey_of(read(op.in, x, y)));
    case Kind::kContrast:
    case Kind::kAutoContrast:
    case Kind::kEqualize:
      return make_table(op, x);
    case Kind::kWarpNearest:
    case Kind::kWarpBilinear:
    case Kind::kWarpBicubic:
      return write(op, x, y, warped(op, x, y));
    case Kind::kPlace:
    case Kind::kEnlarge:
    case Kind::kShrink:
    case Kind::kShrinkFar:
    case Kind::kCubic: {
      const auto& writing = details_of<Writing>(op);
      return store(op.out.data, writing.format, size_t(op.width) * op.height, size_t(y) * op.width + x,
                   numbers_at(op, writing, x, y));
    }
    case Kind::kErase:
      return erase(op, x, y);
  }
}

}  // namespace kernel

// The operations' first blocks rise from 0.
inline void run_thread(const Op* ops, uint32_t count, uint32_t block, uint32_t thread) {
  while (count > 1) {
    const uint32_t half = count / 2;
    if (ops[half].first_block <= block) ops += half;
    count -= half;
  }
  const Op& op = *ops;
  const uint32_t tile = block - op.first_block;
  const auto x = int(tile % tiles_along(op.width) * kTileSide + thread % kTileSide);
  const auto top = int(tile / tiles_along(op.width) * kTileSide);
  if (x >= op.width) return;
  const int bottom = std::min(top + kTileSide, op.height);
  for (int y = top + int(thread) / kTileSide; y < bottom; y += kBlockThreads / kTileSide)
    kernel::make_pixel(op, x, y);
}

}  // namespace onecopy::cuda
