// A pass down the columns needs no shuffle, whatever it computes. So a pass along the rows takes a strip of
// them, one for each lane, and transposes it. Each column is then a "line" of one vector.
// kernels.cpp includes this once for each instruction set.
namespace strips {

using Bytes = hn::CappedTag<uint8_t, kRowAlignment>;
using Words = hn::Repartition<uint16_t, Bytes>;
// This is a plain array, as std::array is compiled for no instruction set in particular.
using Sixteen = hn::Vec<Bytes>[16];

inline constexpr int kLanes = hn::MaxLanes(Bytes());

HWY_INLINE hn::Vec<Words> load_words(const uint8_t* from) {
  return hn::BitCast(Words(), hn::LoadU(Bytes(), from));
}
HWY_INLINE void store_words(hn::Vec<Words> words, uint8_t* to) {
  hn::StoreU(hn::BitCast(Bytes(), words), Bytes(), to);
}
HWY_INLINE hn::Vec<Words> even_bytes(hn::Vec<Words> words) { return hn::And(words, hn::Set(Words(), 255)); }
HWY_INLINE hn::Vec<Words> odd_bytes(hn::Vec<Words> words) { return hn::ShiftRight<8>(words); }
HWY_INLINE hn::Vec<Words> joined(hn::Vec<Words> even, hn::Vec<Words> odd) {
  return hn::Add(even, hn::ShiftLeft<8>(odd));
}

HWY_INLINE void interleave(const Sixteen& in, Sixteen& out) {
#pragma GCC unroll 8
  for (size_t i = 0; i < 8; ++i) {
    out[2 * i] = hn::InterleaveLower(Bytes(), in[i], in[i + 8]);
    out[2 * i + 1] = hn::InterleaveUpper(Bytes(), in[i], in[i + 8]);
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
        block[i] = hn::LoadU(Bytes(), row);
        // The processor cannot follow this many rows by itself.
        hwy::Prefetch(row + 128);
        row += i < last ? stride : 0;
      }
      transpose_blocks(block);
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) store_blocks(Bytes(), block[i], lines + size_t(x + i) * kLanes + lane);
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
      for (int i = 0; i < 16; ++i) block[i] = load_blocks(Bytes(), lines + size_t(x + i) * kLanes + lane);
      transpose_blocks(block);
#pragma GCC unroll 16
      for (int i = 0; i < 16; ++i) {
        if (i < count) hn::StoreU(block[i], Bytes(), top + i * stride + x);
      }
    }
  }
}

}  // namespace strips
