// This is Kernels::shrink. kernels.cpp includes this once for each instruction set.
//
// A pass down the columns needs no shuffle, at any scale. So a strip of output rows, one for each lane,
// is filtered down and then transposed, which makes the pass along the rows one down the columns too.

using Words = hn::CappedTag<uint16_t, 16>;
using Block = hn::Full128<uint16_t>;
// These are plain arrays, as std::array is compiled for no instruction set in particular.
using Eight = hn::Vec<Words>[8];

inline constexpr size_t kStrip = hn::MaxLanes(Words());

template <typename Lane>
HWY_INLINE void interleave(Eight& rows) {
  const hn::Repartition<Lane, Words> d;
  const Eight before = {rows[0], rows[1], rows[2], rows[3], rows[4], rows[5], rows[6], rows[7]};
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) {
    const auto a = hn::BitCast(d, before[2 * i]);
    const auto b = hn::BitCast(d, before[2 * i + 1]);
    rows[i] = hn::BitCast(Words(), hn::InterleaveLower(d, a, b));
    rows[i + 4] = hn::BitCast(Words(), hn::InterleaveUpper(d, a, b));
  }
}

// Transposes each block of 8 lanes. Column i ends up in rows[kTransposed[i]].
HWY_INLINE void transpose(Eight& rows) {
  interleave<uint16_t>(rows);
  interleave<uint32_t>(rows);
  interleave<uint64_t>(rows);
}
inline constexpr std::array<size_t, 8> kTransposed = {0, 4, 2, 6, 1, 5, 3, 7};

// A vector's blocks, where it has two, belong to rows that are 8 apart.
template <typename D = Words>
HWY_INLINE hn::Vec<D> load_blocks(const uint16_t* first, size_t stride) {
  if constexpr (hn::MaxLanes(D()) == 8) {
    return hn::Load(D(), first);
  } else {
    return hn::Combine(D(), hn::Load(Block(), first + 8 * stride), hn::Load(Block(), first));
  }
}

template <typename D = Words>
HWY_INLINE void store_blocks(hn::Vec<D> blocks, uint8_t* first, size_t stride) {
  const hn::Full128<uint8_t> d8;
  if constexpr (hn::MaxLanes(D()) == 8) {
    hn::StoreU(hn::BitCast(d8, blocks), d8, first);
  } else {
    hn::StoreU(hn::BitCast(d8, hn::LowerHalf(Block(), blocks)), d8, first);
    hn::StoreU(hn::BitCast(d8, hn::UpperHalf(Block(), blocks)), d8, first + 8 * stride);
  }
}

// Calls `work` with the number of taps, as a constant where it is small, so that loops unroll.
template <typename Work>
HWY_INLINE void with_taps(size_t taps, Work work) {
  switch (taps) {
    case 2:
      return work(std::integral_constant<size_t, 2>());
    case 3:
      return work(std::integral_constant<size_t, 3>());
    case 4:
      return work(std::integral_constant<size_t, 4>());
    default:
      return work(taps);
  }
}

// Filters `bytes` columns, rounded up to whole vectors. Of each 2 * kStrip the even ones come out first.
HWY_INLINE void filter_down(const uint8_t* top, size_t stride, const uint16_t* HWY_RESTRICT weights,
                            size_t count, size_t bytes, uint16_t* HWY_RESTRICT out) {
  with_taps(count, [=](auto taps) HWY_ATTR {
    const Words d;
    const hn::Repartition<uint8_t, Words> d8;
    for (size_t at = 0; at < bytes; at += 2 * kStrip) {
      auto even = hn::Zero(d);
      auto odd = even;
      for (size_t k = 0; k < taps; ++k) {
        const auto pairs = hn::BitCast(d, hn::LoadU(d8, top + k * stride + at));
        const auto weight = hn::Set(d, weights[k]);
        even = hn::Add(even, hn::MulHigh(hn::ShiftLeft<8>(pairs), weight));
        odd = hn::Add(odd, hn::MulHigh(hn::And(pairs, hn::Set(d, 0xff00)), weight));
      }
      hn::Store(even, d, out + at);
      hn::Store(odd, d, out + at + kStrip);
    }
  });
}

// `source` starts at the row `skipped`.
inline void filter_down(const View& source, int skipped, const Filter& y, int row, uint16_t* out) {
  constexpr size_t kVector = 2 * kStrip;
  const uint8_t* top = source.row(y.first[row] - skipped);
  const uint16_t* weights = &y.fixed_weights[size_t(row) * y.taps];
  const size_t taps = y.counts[row];
  // A last vector may run on into later rows, but not out of the image.
  const size_t room =
      source.row(source.size.height - 1) + source.row_bytes() - (top + (taps - 1) * source.stride);
  const size_t direct = std::min(source.row_bytes(), room / kVector * kVector);
  filter_down(top, source.stride, weights, taps, direct, out);
  if (direct == source.row_bytes()) return;
  std::array<uint8_t, kMaxFixedTaps * kVector> tail{};
  for (size_t k = 0; k < taps; ++k) {
    std::memcpy(&tail[k * kVector], top + k * source.stride + direct, source.row_bytes() - direct);
  }
  filter_down(tail.data(), kVector, weights, taps, kVector, out + direct);
}

// Turns kStrip rows, as filter_down leaves them, into a vector for each of their columns.
inline void to_columns(const uint16_t* rows, size_t stride, size_t bytes, uint16_t* columns) {
  for (size_t at = 0; at < hwy::RoundUpTo(bytes, 2 * kStrip); at += 8) {
    Eight block;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) block[i] = load_blocks(rows + i * stride + at, stride);
    transpose(block);
    const size_t first = at / (2 * kStrip) * 2 * kStrip + at % kStrip * 2 + at / kStrip % 2;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i)
      hn::Store(block[kTransposed[i]], Words(), columns + (first + 2 * i) * kStrip);
  }
}

// Output pixel i's channel c becomes column i * step + starts[c] of `out`.
template <size_t kChannels>
void filter_across(const uint16_t* columns, const Filter& x, uint16_t bias, size_t step,
                   std::array<size_t, 3> starts, uint16_t* out) {
  with_taps(x.taps, [&x, columns, bias, step, starts, out](auto taps) HWY_ATTR {
    const Words d;
    const uint16_t* weights = x.fixed_weights.data();
    uint16_t* pixel = out;
    for (const size_t first : x.first) {
      const uint16_t* input = columns + first * kChannels * kStrip;
      hn::Vec<Words> sums[] = {hn::Set(d, bias), hn::Set(d, bias), hn::Set(d, bias)};
      for (size_t k = 0; k < taps; ++k) {
        const auto weight = hn::Set(d, *weights++);
#pragma GCC unroll 3
        for (size_t c = 0; c < kChannels; ++c, input += kStrip) {
          sums[c] = hn::Add(sums[c], hn::MulHigh(hn::Load(d, input), weight));
        }
      }
#pragma GCC unroll 3
      for (size_t c = 0; c < kChannels; ++c) hn::Store(sums[c], d, pixel + starts[c] * kStrip);
      pixel += step * kStrip;
    }
  });
}

// Turns a vector for each column into kStrip rows of levels. `bytes` is a multiple of 16.
inline void to_rows(const uint16_t* columns, size_t bytes, uint8_t* rows) {
  const Words d;
  for (size_t at = 0; at < bytes; at += 16) {
    Eight block;
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) {
      const uint16_t* pair = columns + (at + 2 * i) * kStrip;
      block[i] = hn::Or(hn::ShiftRight<8>(hn::Load(d, pair)),
                        hn::And(hn::Load(d, pair + kStrip), hn::Set(d, 0xff00)));
    }
    transpose(block);
#pragma GCC unroll 8
    for (size_t i = 0; i < 8; ++i) store_blocks(block[kTransposed[i]], rows + i * bytes + at, bytes);
  }
}

inline void shrink(const RowSource& source, const Filter& x, const Filter& y, RowWriter& writer) {
  const size_t channels = source.channels;
  const size_t plane = hwy::RoundUpTo(x.size(), 16);
  std::array<size_t, 3> starts{};
  for (size_t c = 0; c < channels; ++c)
    starts[c] = writer.interleaves() ? writer.format().source_of(int(c)) : c * plane;
  // The stride is an odd number of cache lines, so that the rows do not all fall into the same few sets.
  const size_t stride = in_whole_vectors(source.row_bytes()) + 32;
  const auto rows = zeroed_words(kStrip * stride);
  const auto columns = zeroed_words(kStrip * (stride + x.taps * channels));
  const auto sums = zeroed_words(kStrip * plane * channels);
  std::vector<uint8_t> levels(kStrip * plane * channels + kMaxVectorBytes);

  for (int top = 0; top < y.size(); top += kStrip) {
    const int count = std::min(int(kStrip), y.size() - top);
    const Range needed{y.first[top], y.first[top + count - 1] + y.counts[top + count - 1]};
    const View band = source.rows(needed);
    for (int i = 0; i < count; ++i) filter_down(band, needed.begin, y, top + i, rows.get() + i * stride);
    to_columns(rows.get(), stride, source.row_bytes(), columns.get());
    (channels == 3 ? filter_across<3> : filter_across<1>)(columns.get(), x, rounding_bias(x, y),
                                                          writer.interleaves() ? channels : 1, starts,
                                                          sums.get());
    to_rows(sums.get(), plane * channels, levels.data());
    for (int i = 0; i < count; ++i) {
      uint8_t* row = &levels[i * plane * channels];
      writer.write(top + i, writer.interleaves() ? Row{row} : Row{row, row + plane, row + 2 * plane});
    }
  }
}
