// The host lowers a batch's plans to these operations, and the kernel carries them out. Both compile this
// file: see image/pixel.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "image/format.h"
#include "image/warp_pixel.h"

namespace onecopy::cuda {

// A block of threads makes one tile of an operation's pixels, and each thread a few rows of one column.
constexpr int kTileSide = 32;
constexpr int kBlockThreads = 256;

// Each kind makes `out`, with the details that are named.
enum class Kind : uint8_t {
  kPaint,         // image::Rgb
  kCopy,          // from `in`
  kCopyWhere,     // from `in`, where the one channel of `other` is not 0
  kPick,          // from `in`, by Picking
  kTranspose,     // from `in`
  kRepeatEdges,   // in place, around Bounds
  kBlend,         // in place, with `in`, by Blending
  kShiftHsv,      // in place, by image::HsvShift
  kShiftHue,      // in place, by a uint8_t
  kSaturate,      // in place, by image::Enhancement
  kSharpen,       // from `in`, by image::Enhancement
  kReorder,       // in place, by three ints
  kDistort,       // in place, by image::Distortion
  kLookUp,        // in place, by the three tables in `in`
  kCount,         // adds the values of `in` to the three histograms in `out`
  kCountGrey,     // adds its grey values to the first of them
  kContrast,      // three tables from the histograms in `in`, by Tabling
  kAutoContrast,  // likewise
  kEqualize,      // likewise
  kWarpNearest,   // from `in`, by Warping
  kWarpBilinear,  // likewise
  kWarpBicubic,   // likewise
  kPlace,         // from `in`, by Writing
  kEnlarge,       // likewise
  kShrink,        // likewise
  kShrinkFar,     // likewise
  kCubic,         // likewise
  kErase,         // by Erasing
};

struct Plane {
  uint8_t* data;
  size_t stride;
};

// An operation covers `width` by `height` pixels, which are RGB unless its kind says otherwise.
struct Op {
  uint32_t first_block;  // within its launch
  Kind kind;
  int width;
  int height;
  Plane out;
  Plane in;
  Plane other;
  const uint8_t* details;
};

inline uint32_t tiles_along(int length) { return uint32_t(length + kTileSide - 1) / kTileSide; }

// This array lies after the details that name it, at `offset` bytes from their start.
template <typename Item>
struct Table {
  [[nodiscard]] const Item* in(const Op& op) const {
    return reinterpret_cast<const Item*>(op.details + offset);
  }

  uint32_t offset;
};

using Bounds = std::array<int, 4>;  // see image::pixel::is_within

struct Picking {
  Table<int> columns;  // of `in`, or negative for the fill
  Table<int> rows;
  image::Rgb fill;
};

struct Blending {
  uint16_t weight;
  uint16_t bias;
};

struct Tabling {
  uint64_t pixels;
  image::Enhancement contrast;
};

// A row of a warp is fill outside its columns from `begin` up to `end`.
struct WarpLine {
  int begin;
  int end;
  std::array<float, 3> start;  // of its image::WarpRow
};

struct Warping {
  image::WarpRow row;  // without its source and its start
  image::WarpPlaces places;
  Table<WarpLine> lines;
  std::array<int, 2> out_corner;  // where `out` lies in the whole output
  std::array<int, 2> in_corner;   // and `in` in the whole source
  Bounds known;                   // a place outside these, in the source, gives fill
  bool cuts_edges;                // whether that holds for an interpolated pixel too
  image::Rgb fill;
};

// These are the arrays of an image::Filter. It has the weights that the kind of resize needs.
struct Taps {
  Table<int> first;
  Table<int> counts;
  Table<uint16_t> fixed_weights;
  Table<int32_t> cubic_weights;
  Table<float> weights;
  int taps;
};

// This is an image::Target. The operation has its padded size, and `out` is its data.
struct Writing {
  image::Format format;
  std::array<int, 2> size;
  Bounds picture;
  image::pixel::Numbers fill;
  image::HsvShift hsv;
  image::Distortion distortion;
  bool has_hsv;
  bool has_distortion;
  bool is_upside_down;
  bool flips;  // for kPlace
  bool rounds_between_passes;
  uint16_t bias;
  Taps x;
  Taps y;
};

// The operation has the size of the erased rectangle, and `out` is the whole image.
struct Erasing {
  image::Format format;
  std::array<int, 2> padded;
  std::array<int, 2> corner;
  uint64_t seed;
  bool is_noise;
};

}  // namespace onecopy::cuda
