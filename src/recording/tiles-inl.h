// This is Kernels::warp for Warp::kFixedNearest, which is what a rotation uses by default. kernels.cpp
// includes this once for each instruction set.
//
// A vector is a tile of the output, 8 pixels wide. Unless the warp shrinks much, all of a tile comes from a
// window of the source that is 16 pixels wide. So each row of the window takes one shuffle, and no pixel is
// fetched by itself.

namespace tiles {

inline constexpr int kWidth = 8;
inline constexpr int kHeight = kBytes / kWidth;
inline constexpr int kWindow = 16;

// This gives one coordinate of the places in the source, counted from its held part.
class Axis {
 public:
  Axis(FixedAxis steps, Range held) : steps_(steps), length_(held.size()) {
    const int64_t across = (kWidth - 1) * steps.across;
    const int64_t down = (kHeight - 1) * steps.down;
    const int64_t least = std::min<int64_t>(across, 0) + std::min<int64_t>(down, 0);
    steps_.start += least - int64_t{held.begin} * 65536;
    reach_ = std::abs(across) + std::abs(down);
    for (int lane = 0; lane < int(kBytes); ++lane)
      distances_[lane % 4][lane / 4] = int(lane % kWidth * steps.across + lane / kWidth * steps.down - least);
  }

  [[nodiscard]] bool fits() const { return reach_ <= int64_t{kWindow - 1} * 65536; }
  // Returns the least place of the tile that starts at a pixel.
  [[nodiscard]] int64_t least(int x, int y) const { return steps_.at(x, y); }
  [[nodiscard]] Range window(int64_t least) const {
    return {int(least >> 16), int((least + reach_) >> 16) + 1};
  }
  [[nodiscard]] Range held() const { return {0, length_}; }

  // Returns each pixel's place within the window.
  [[nodiscard]] HWY_INLINE ByteVec places(int64_t least) const {
    const IntVec fraction = ints(int(least & 0xffff));
    const auto fixed = [&](size_t byte) HWY_ATTR
        __attribute__((always_inline)) { return hn::Add(fraction, hn::Load(IntTag(), distances_[byte])); };
    IntVec four = hn::OrAnd(hn::ShiftRight<16>(fixed(0)), hn::ShiftRight<8>(fixed(1)), ints(0xff00));
    four = hn::OrAnd(four, fixed(2), ints(0xff0000));
    return hn::BitCast(ByteTag(), hn::OrAnd(four, hn::ShiftLeft<8>(fixed(3)), ints(0x7f000000)));
  }

 private:
  alignas(kMaxVectorBytes) int32_t distances_[4][kInts];  // from the least place, for each byte of an int
  FixedAxis steps_;
  int64_t reach_;
  int length_;
};

// Lanes whose column is not held get a row that no window has.
HWY_INLINE ByteVec rows_within(ByteVec rows, ByteVec columns, Range held) {
  const hn::RebindToSigned<ByteTag> d;
  const auto places = hn::BitCast(d, columns);
  const auto is_outside = hn::Or(hn::Lt(places, hn::Set(d, int8_t(held.begin))),
                                 hn::Gt(places, hn::Set(d, int8_t(held.end - 1))));
  return hn::Or(rows, hn::BitCast(ByteTag(), hn::VecFromMask(d, is_outside)));
}

template <int kChannels>
void warp_band(const Planes& in, const Axis& across, const Axis& down, Rgb outside, Rect band,
               const Planes& out, int top) {
  const ByteTag d;
  const Row from = in.row(0);
  const Row to = out.row(top);
  const std::array in_strides{in[0].stride, in[1].stride, in[2].stride};
  const size_t out_stride = out[0].stride;
  for (int x = 0; x < band.x.size(); x += kWidth) {
    const int64_t left = across.least(band.x.begin + x, band.y.begin);
    const int64_t upper = down.least(band.x.begin + x, band.y.begin);
    const Range columns = across.window(left);
    const Range rows = down.window(upper);
    const Range held_columns = columns.within(across.held());
    const Range held_rows = rows.within(down.held());
    ByteVec tile[kChannels];
#pragma GCC unroll 3
    for (int channel = 0; channel < kChannels; ++channel) tile[channel] = hn::Set(d, outside[channel]);
    if (held_columns.size() > 0) {
      const ByteVec column_places = across.places(left);
      ByteVec row_places = down.places(upper);
      if (held_columns != columns)
        row_places = rows_within(row_places, column_places, held_columns.moved(-columns.begin));
      ByteVec number = hn::Set(d, uint8_t(held_rows.begin - rows.begin));
      for (int y = held_rows.begin; y < held_rows.end; ++y, number = hn::Add(number, hn::Set(d, 1))) {
        const auto is_here = hn::Eq(row_places, number);
#pragma GCC unroll 3
        for (int channel = 0; channel < kChannels; ++channel) {
          const ByteVec row = hn::LoadDup128(d, from[channel] + columns.begin + y * in_strides[channel]);
          tile[channel] = hn::IfThenElse(is_here, hn::TableLookupBytes(row, column_places), tile[channel]);
        }
      }
    }
#pragma GCC unroll 3
    for (int channel = 0; channel < kChannels; ++channel) {
      alignas(kMaxVectorBytes) uint8_t lines[kHeight][kWidth];
      hn::Store(tile[channel], d, &lines[0][0]);
#pragma GCC unroll 8
      for (int y = 0; y < kHeight; ++y) std::memcpy(to[channel] + x + y * out_stride, lines[y], kWidth);
    }
  }
}

// Returns false, and does nothing, if a tile would not fit a window or the output.
inline bool warp(const Planes& in, Rect held, const Warp& warp, Rect region, const Planes& out) {
  const Axis across(warp.fixed_axis(0), held.x);
  const Axis down(warp.fixed_axis(1), held.y);
  if (!across.fits() || !down.fits() || out.size.height < kHeight) return false;
  for (int next = 0; next < out.size.height; next += kHeight) {
    const int top = std::min(next, out.size.height - kHeight);  // the last band overlaps the one before
    const Rect band{region.x, Range{top, top + kHeight}.moved(region.y.begin)};
    (out.count == 3 ? warp_band<3> : warp_band<1>)(in, across, down, warp.outside, band, out, top);
  }
  return true;
}

}  // namespace tiles
