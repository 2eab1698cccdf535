// This is Kernels::warp. kernels.cpp includes this once for each instruction set, after arrange-inl.h and
// tiles-inl.h.
//
// The source is first packed to an int a pixel, so that one load fetches all channels. A row is then worked
// in chunks, each in three loops: find the places, fetch the taps, and weigh them. Plain loads do the
// fetching, since gather instructions are slower on most processors.

namespace warping {

using DoubleTag = hn::Repartition<double, ByteTag>;
using PairTag = hn::Repartition<uint64_t, ByteTag>;
using HalfIntTag = hn::Rebind<int32_t, DoubleTag>;
using DoubleVec = hn::Vec<DoubleTag>;
using PairVec = hn::Vec<PairTag>;

inline constexpr int kDoubles = hn::MaxLanes(DoubleTag());
inline constexpr int kChunk = 128;

HWY_INLINE DoubleVec doubles(double value) { return hn::Set(DoubleTag(), value); }

HWY_INLINE DoubleVec floor_of(DoubleVec values) {
  if constexpr (HWY_TARGET == HWY_SSSE3) {  // it has no such instruction, and Highway's stand-in is slow
    const DoubleVec nearest = hn::Sub(hn::Add(values, doubles(0x1.8p52)), doubles(0x1.8p52));
    return hn::Sub(nearest, hn::IfThenElseZero(hn::Gt(nearest, values), doubles(1)));
  } else {
    return hn::Floor(values);
  }
}

// This is the held part of the source, with its edges repeated, so that no tap needs clamping. Beside it lies
// a square of the outside's colour, which every sampling turns into that colour.
//
//   a a a b b b o o o o
//   a a a b b b o o o o        a b  is held
//   a a a b b b o o o o        c d
//   c c c d d d o o o o
//   c c c d d d
//   c c c d d d
struct Source {
  static constexpr int kBorder = 2;
  static constexpr int kSquare = 4;

  Source(const Planes& in, Rect place, Rgb color)
      : held(place),
        stride(std::max(in.size.width + 2 * kBorder + kSquare, kBorder + int(kInts))),
        outside(in.size.width + 2 * kBorder + 1 - stride - kBorder),
        memory(take_memory(sizeof(uint32_t) * stride * (in.size.height + 2 * kBorder))),
        pixels(reinterpret_cast<uint32_t*>(memory.get()) + kBorder * stride + kBorder) {
    const auto [width, height] = in.size;
    for (int y = -kBorder; y < height + kBorder; ++y) {
      uint32_t* row = pixels + ptrdiff_t{y} * stride;
      pack_row(in.row(std::clamp(y, 0, height - 1)), width, reinterpret_cast<uint8_t*>(row));
      std::fill_n(row - kBorder, kBorder, row[0]);
      std::fill_n(row + width, kBorder, row[width - 1]);
    }
    for (int y = -1; y < kSquare - 1; ++y)
      std::fill_n(pixels + outside + y * stride - 1, kSquare, color[0] | color[1] << 8 | color[2] << 16);
  }

  Rect held;
  int stride;   // in pixels
  int outside;  // the offset of the square's second pixel in its second row
  std::shared_ptr<uint8_t> memory;
  uint32_t* pixels;  // the first that is held
};

struct Places {
  alignas(kMaxVectorBytes) int32_t offsets[kChunk];  // of the pixel at or before each
  alignas(kMaxVectorBytes) double fractions[2][kChunk];
};

// What a region needs of the source is held, so a place is in the source just if it is in the held part. That
// test also keeps the lanes past the end of a row from leading anywhere else.
inline void find_fixed_places(const Warp& warp, const Source& source, int x, int y, int count,
                              Places& places) {
  IntVec place[2];
  IntVec step[2];
  for (size_t axis = 0; axis < 2; ++axis) {
    const FixedAxis steps = warp.fixed_axis(axis);
    const int64_t begin = axis == 0 ? source.held.x.begin : source.held.y.begin;
    place[axis] = hn::Add(ints(int(steps.at(x, y) - begin * 65536)),
                          hn::Mul(hn::Iota(IntTag(), 0), ints(int(steps.across))));
    step[axis] = ints(int(steps.across * int(kInts)));
  }
  const IntVec last_column = ints(source.held.x.size() - 1);
  const IntVec last_row = ints(source.held.y.size() - 1);
  const IntVec stride = ints(source.stride);
  const IntVec outside = ints(source.outside);
  for (int at = 0; at < count; at += kInts) {
    const IntVec column = hn::ShiftRight<16>(place[0]);
    const IntVec row = hn::ShiftRight<16>(place[1]);
    const IntVec signs =
        hn::Or(hn::Or(column, row), hn::Or(hn::Sub(last_column, column), hn::Sub(last_row, row)));
    hn::Store(hn::IfThenElse(hn::Lt(signs, ints(0)), outside, hn::Add(hn::Mul(row, stride), column)),
              IntTag(), places.offsets + at);
    place[0] = hn::Add(place[0], step[0]);
    place[1] = hn::Add(place[1], step[1]);
  }
}

// It takes a copy, which no store can alias.
inline void find_places(const Warp warp, const Source& source, int x, int y, int count, Places& places) {
  const DoubleTag d;
  const Rect held = source.held;
  const DoubleVec stride = doubles(source.stride);
  const DoubleVec corner = doubles(double(held.y.begin) * source.stride + held.x.begin);
  const DoubleVec outside = doubles(source.outside);
  const DoubleVec centre = doubles(warp.sampling == Warp::kNearest ? 0 : 0.5);
  DoubleVec outputs = hn::Iota(d, x + 0.5);
  for (int at = 0; at < count; at += kDoubles, outputs = hn::Add(outputs, doubles(kDoubles))) {
    const auto along = [&](double across, double down, double start) HWY_ATTR {
      return hn::Add(hn::Add(hn::Mul(doubles(across), outputs), doubles(down * (y + 0.5))), doubles(start));
    };
    DoubleVec u = along(warp.map[0], warp.map[1], warp.map[2]);
    DoubleVec v = along(warp.map[3], warp.map[4], warp.map[5]);
    if (warp.is_projective) {
      const DoubleVec depth = along(warp.map[6], warp.map[7], 1);
      u = hn::Div(u, depth);
      v = hn::Div(v, depth);
    }
    const auto is_inside = hn::And(hn::And(hn::Ge(u, doubles(held.x.begin)), hn::Lt(u, doubles(held.x.end))),
                                   hn::And(hn::Ge(v, doubles(held.y.begin)), hn::Lt(v, doubles(held.y.end))));
    const auto whole = [&](DoubleVec place, double* fractions) HWY_ATTR {
      place = hn::IfThenElseZero(is_inside, hn::Sub(place, centre));
      const DoubleVec before = floor_of(place);
      hn::Store(hn::Sub(place, before), d, fractions + at);
      return before;
    };
    const DoubleVec offset = hn::Add(hn::Mul(whole(v, places.fractions[1]), stride),
                                     hn::Sub(whole(u, places.fractions[0]), corner));
    hn::Store(hn::DemoteTo(HalfIntTag(), hn::IfThenElse(is_inside, offset, outside)), HalfIntTag(),
              places.offsets + at);
  }
}

// Each way of sampling takes `count` places, which are whole vectors of bytes.
inline void sample_nearest(const Source& source, const Places& places, int count, const Row& out,
                           int channels) {
  const uint32_t* pixels = source.pixels;
  alignas(kMaxVectorBytes) uint32_t fetched[kChunk];
#pragma GCC unroll 8
  for (int at = 0; at < count; ++at) fetched[at] = pixels[places.offsets[at]];
  for (int at = 0; at < count; at += kBytes)
    unpack_vector(reinterpret_cast<uint8_t*>(fetched + at), out, channels, at);
}

// This makes doubles of one channel's bytes without moving them. It sets the exponent at which that byte of
// the mantissa counts in ones, which adds a power of two to the level. Differences of taps are free of that.
class Channel {
 public:
  explicit Channel(int number)
      : mask_(hn::Set(PairTag(), uint64_t{0xff} << 8 * number)),
        bias_(doubles(double(uint64_t{1} << (52 - 8 * number)))) {}

  // These take the first or the second pixel of each pair.
  [[nodiscard]] HWY_INLINE DoubleVec first(PairVec pairs) const {
    return hn::BitCast(DoubleTag(), hn::OrAnd(hn::BitCast(PairTag(), bias_), pairs, mask_));
  }
  [[nodiscard]] HWY_INLINE DoubleVec second(PairVec pairs) const { return first(hn::ShiftRight<32>(pairs)); }
  [[nodiscard]] HWY_INLINE DoubleVec level(DoubleVec tap) const { return hn::Sub(tap, bias_); }

 private:
  PairVec mask_;
  DoubleVec bias_;
};

// Returns base + fraction * slope, rounded twice.
HWY_INLINE DoubleVec onward(DoubleVec base, DoubleVec fraction, DoubleVec slope) {
  return hn::Add(base, hn::Mul(fraction, slope));
}

// `level_at` takes a channel and the number of a place, and interpolates a vector from there on.
template <typename Level>
HWY_INLINE void store_levels(int count, const Row& out, int channels, Level level_at) {
  alignas(kMaxVectorBytes) int32_t levels[kChunk];
  for (int number = 0; number < channels; ++number) {
    const Channel channel(number);
    for (int at = 0; at < count; at += kDoubles)
      hn::Store(hn::DemoteTo(HalfIntTag(), level_at(channel, at)), HalfIntTag(), levels + at);
    uint8_t* row = out[number];
    for (int at = 0; at < count; at += kInts) store_as_bytes(hn::Load(IntTag(), levels + at), row + at);
  }
}

inline void sample_bilinear(const Source& source, const Places& places, int count, const Row& out,
                            int channels) {
  const uint32_t* top = source.pixels;
  const uint32_t* bottom = top + source.stride;
  alignas(kMaxVectorBytes) uint64_t pairs[2][kChunk];
#pragma GCC unroll 4
  for (int at = 0; at < count; ++at) {
    const int offset = places.offsets[at];
    std::memcpy(&pairs[0][at], top + offset, sizeof(uint64_t));
    std::memcpy(&pairs[1][at], bottom + offset, sizeof(uint64_t));
  }
  store_levels(
      count, out, channels, [&](const Channel& channel, int at) HWY_ATTR __attribute__((always_inline)) {
        const DoubleVec across = hn::Load(DoubleTag(), places.fractions[0] + at);
        const auto line = [&](size_t row) HWY_ATTR __attribute__((always_inline)) {
          const PairVec taps = hn::Load(PairTag(), pairs[row] + at);
          const DoubleVec left = channel.first(taps);
          return onward(channel.level(left), across, hn::Sub(channel.second(taps), left));
        };
        const DoubleVec upper = line(0);
        return onward(upper, hn::Load(DoubleTag(), places.fractions[1] + at), hn::Sub(line(1), upper));
      });
}

inline void sample_bicubic(const Source& source, const Places& places, int count, const Row& out,
                           int channels) {
  const PairTag d;
  alignas(kMaxVectorBytes) uint64_t pairs[4][2][kChunk];  // of each row, the left two taps and the right two
  for (int row = 0; row < 4; ++row) {
    const uint32_t* left = source.pixels + (row - 1) * source.stride - 1;
    alignas(kMaxVectorBytes) uint64_t fetched[2 * kChunk];
#pragma GCC unroll 4
    for (int at = 0; at < count; ++at)
      std::memcpy(fetched + 2 * at, left + places.offsets[at], 2 * sizeof(uint64_t));
    for (int at = 0; at < count; at += kDoubles) {
      const PairVec low = hn::Load(d, fetched + 2 * at);
      const PairVec high = hn::Load(d, fetched + 2 * at + kDoubles);
      hn::Store(hn::ConcatEven(d, high, low), d, pairs[row][0] + at);
      hn::Store(hn::ConcatOdd(d, high, low), d, pairs[row][1] + at);
    }
  }
  store_levels(count, out, channels,
               [&](const Channel& channel, int at) HWY_ATTR __attribute__((always_inline)) {
                 const DoubleVec across = hn::Load(DoubleTag(), places.fractions[0] + at);
                 const DoubleVec down = hn::Load(DoubleTag(), places.fractions[1] + at);
                 // Along a row the taps are whole numbers, whose sums are exact in any order.
                 const auto line = [&](size_t row) HWY_ATTR __attribute__((always_inline)) {
                   const PairVec left = hn::Load(d, pairs[row][0] + at);
                   const PairVec right = hn::Load(d, pairs[row][1] + at);
                   const DoubleVec a = channel.first(left);
                   const DoubleVec b = channel.second(left);
                   const DoubleVec c = channel.first(right);
                   const DoubleVec rise = hn::Sub(b, a);
                   const DoubleVec third = hn::Add(rise, hn::Sub(channel.second(right), c));
                   const DoubleVec second = hn::Sub(hn::Mul(across, third), hn::Add(rise, third));
                   return onward(channel.level(b), across, onward(hn::Sub(c, a), across, second));
                 };
                 const DoubleVec a = line(0);
                 const DoubleVec b = line(1);
                 const DoubleVec c = line(2);
                 const DoubleVec e = line(3);
                 const DoubleVec fall = hn::Sub(a, b);
                 const DoubleVec second = hn::Sub(hn::Add(hn::Add(fall, fall), c), e);
                 const DoubleVec third = hn::Sub(e, hn::Add(fall, c));
                 return onward(b, down, onward(hn::Sub(c, a), down, onward(second, down, third)));
               });
}

inline void warp(const Planes& in, Rect held, const Warp& warp, Rect region, const Planes& out) {
  if (warp.sampling == Warp::kFixedNearest && tiles::warp(in, held, warp, region, out)) return;
  const Source source(in, held, warp.outside);
  const auto sample = warp.sampling == Warp::kBicubic    ? sample_bicubic
                      : warp.sampling == Warp::kBilinear ? sample_bilinear
                                                         : sample_nearest;
  Places places;
  for (int y = 0; y < out.size.height; ++y) {
    for (int x = 0; x < out.size.width; x += kChunk) {
      const int count = int(hwy::RoundUpTo(std::min(kChunk, out.size.width - x), kBytes));
      if (warp.sampling == Warp::kFixedNearest) {
        find_fixed_places(warp, source, region.x.begin + x, region.y.begin + y, count, places);
      } else {
        find_places(warp, source, region.x.begin + x, region.y.begin + y, count, places);
      }
      Row row = out.row(y);
      for (uint8_t*& plane : row) plane += x;
      sample(source, places, count, row, out.count);
    }
  }
}

}  // namespace warping

inline void use_warp(Kernels& all) { all.warp = warping::warp; }
