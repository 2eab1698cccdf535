// A pass down the columns needs no shuffle, whatever it computes. So a pass along the rows takes a strip of
// them, one for each lane, and transposes it. Each column is then a "line" of one vector.
// kernels.cpp includes this once for each instruction set.
namespace strips {

// This is a plain array, as std::array is compiled for no instruction set in particular.
using Sixteen = ByteVec[16];

inline constexpr int kLanes = kBytes;

HWY_INLINE ByteVec load_bytes(const uint8_t* from) { return hn::LoadU(ByteTag(), from); }
HWY_INLINE WordVec joined(WordVec even, WordVec odd) { return hn::Add(even, hn::ShiftLeft<8>(odd)); }
HWY_INLINE void store_words(WordVec values, uint8_t* to) {
  hn::StoreU(hn::BitCast(ByteTag(), values), ByteTag(), to);
}

HWY_INLINE void interleave(const Sixteen& in, Sixteen& out) {
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) {
    out[2 * i] = hn::InterleaveLower(ByteTag(), in[i], in[i + 8]);
    out[2 * i + 1] = hn::InterleaveUpper(ByteTag(), in[i], in[i + 8]);
  }
}

// Transposes each block of 16 lanes.
HWY_INLINE void transpose_blocks(Sixteen& rows) {
  Sixteen other;
  interleave(rows, other);
  interleave(other, rows);
  interleave(rows, other);
  interleave(other, rows);
}

// The blocks of a vector belong to lines that are 16 apart.
template <typename D>
HWY_INLINE void store_blocks(D d, hn::Vec<D> blocks, uint8_t* line) {
  if constexpr (hn::MaxLanes(D()) == 16) {
    hn::Store(blocks, d, line);
  } else {
    const hn::Half<D> half;
    store_blocks(half, hn::LowerHalf(half, blocks), line);
    store_blocks(half, hn::UpperHalf(half, blocks), line + hn::Lanes(half) * kLanes);
  }
}

template <typename D>
HWY_INLINE hn::Vec<D> load_blocks(D d, const uint8_t* line) {
  if constexpr (hn::MaxLanes(D()) == 16) {
    return hn::Load(d, line);
  } else {
    const hn::Half<D> half;
    return hn::Combine(d, load_blocks(half, line + hn::Lanes(half) * kLanes), load_blocks(half, line));
  }
}

// Returns memory for that many lines, and for those that fill the last vector of a row.
inline std::shared_ptr<uint8_t> take_lines(int count) {
  return take_memory(hwy::RoundUpTo(count, kLanes) * kLanes);
}

// Returns the strip that starts at a row.
inline Range strip_at(int top, int height) { return {top, std::min(top + kLanes, height)}; }

HWY_NOINLINE inline void to_lines(const Plane& in, Range strip, int width, uint8_t* HWY_RESTRICT lines) {
  const size_t stride = in.stride;
  for (int x = 0; x < width; x += kLanes) {
    for (int lane = 0; lane < strip.size(); lane += 16) {
      const uint8_t* row = in.row(strip.begin + lane) + x;
      const int last = strip.size() - lane - 1;
      Sixteen block;
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) {
        block[i] = load_bytes(row);
        // The processor cannot follow this many rows by itself.
        hwy::Prefetch(row + 128);
        row += i < last ? stride : 0;
      }
      transpose_blocks(block);
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) store_blocks(ByteTag(), block[i], lines + size_t(x + i) * kLanes + lane);
    }
  }
}

HWY_NOINLINE inline void to_rows(const uint8_t* HWY_RESTRICT lines, int width, const Plane& out,
                                 Range strip) {
  const size_t stride = out.stride;
  for (int lane = 0; lane < strip.size(); lane += 16) {
    uint8_t* top = out.row(strip.begin + lane);
    const int count = strip.size() - lane;
    for (int x = 0; x < width; x += kLanes) {
      Sixteen block;
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) block[i] = load_blocks(ByteTag(), lines + size_t(x + i) * kLanes + lane);
      transpose_blocks(block);
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) {
        if (i < count) hn::StoreU(block[i], ByteTag(), top + i * stride + x);
      }
    }
  }
}

inline void copy_lines(const uint8_t* in, size_t in_stride, int count, uint8_t* out, size_t out_stride) {
  for (int at = 0; at < count; ++at)
    hn::StoreU(load_bytes(in + at * in_stride), ByteTag(), out + at * out_stride);
}

}  // namespace strips
