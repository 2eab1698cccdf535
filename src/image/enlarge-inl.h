// This is Kernels::enlarge. kernels.cpp includes this once for each instruction set.

// It filters along a row, in groups of up to kLanes outputs whose first sources lie within 16 bytes.
// One shuffle puts each output's source in the high byte of its lane, and one multiplication
// weighs it. The second tap is the same shuffle, one pixel further on.
//   sources   a b c d e ...
//   tap 0     a0 a0 b0 c0 c0 ...
//   tap 1     b0 b0 c0 d0 d0 ...
template <size_t kLanes>
class RowFilter {
 public:
  // `channels` are those interleaved in a row. `sources` has each output's first byte in that row.
  RowFilter(const Filter& x, size_t channels, const std::vector<int>& sources) : pixel_bytes_(channels) {
    const size_t lanes = hn::Lanes(Words());
    offsets_.resize(hwy::DivCeil(sources.size(), lanes));
    tables_.resize(offsets_.size() * 3 * lanes);
    const uint16_t* weights = x.fixed_weights.data();
    for (size_t group = 0, channel = 0; group < offsets_.size(); ++group) {
      const int* first = &sources[group * lanes];
      const size_t count = std::min(lanes, sources.size() - group * lanes);
      offsets_[group] = *std::min_element(first, first + count);
      uint16_t* table = &tables_[group * 3 * lanes];
      for (size_t lane = 0; lane < count; ++lane) {
        fits_ = fits_ && first[lane] - offsets_[group] < 16;
        table[lane] = uint16_t((first[lane] - offsets_[group]) << 8 | 0x80);
        table[lanes + lane] = weights[0];
        table[2 * lanes + lane] = weights[1];
        if (++channel == channels) channel = 0, weights += 2;
      }
    }
  }

  [[nodiscard]] bool fits() const { return fits_; }

  // Writes kPlanes rows of 8.8 fixed point, `stride` apart.
  template <size_t kPlanes>
  void apply(const Row& planes, uint16_t* out, size_t stride) const {
    const Words d;
    const hn::Repartition<uint8_t, Words> d8;
    const size_t lanes = hn::Lanes(d);
    const uint16_t* table = tables_.data();
    // These are copies, which no store can alias.
    const Row sources = planes;
    const size_t next = pixel_bytes_;
    for (const int offset : offsets_) {
      const auto shuffle = hn::BitCast(d8, hn::LoadU(d, table));
      const auto left_weight = hn::LoadU(d, table + lanes);
      const auto right_weight = hn::LoadU(d, table + 2 * lanes);
#pragma GCC unroll 3
      for (size_t plane = 0; plane < kPlanes; ++plane) {
        const uint8_t* first = sources[plane] + offset;
        const auto left = hn::BitCast(d, hn::TableLookupBytesOr0(hn::LoadDup128(d8, first), shuffle));
        const auto right = hn::BitCast(d, hn::TableLookupBytesOr0(hn::LoadDup128(d8, first + next), shuffle));
        hn::Store(hn::Add(hn::MulHigh(left, left_weight), hn::MulHigh(right, right_weight)), d,
                  out + plane * stride);
      }
      table += 3 * lanes;
      out += lanes;
    }
  }

 private:
  using Words = hn::CappedTag<uint16_t, kLanes>;

  size_t pixel_bytes_;
  bool fits_ = true;
  std::vector<int> offsets_;
  std::vector<uint16_t> tables_;  // for each group, its shuffle and then each tap's weights
};

// This is the pass down the columns. It writes `width` rounded up to whole vectors.
HWY_INLINE void blend_rows(const uint16_t* upper, const uint16_t* lower, const uint16_t* weights,
                           uint16_t bias, size_t width, uint8_t* out) {
  const hn::CappedTag<uint16_t, kMaxVectorBytes / 2> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  const size_t lanes = hn::Lanes(d);
  const auto upper_weight = hn::Set(d, weights[0]);
  const auto lower_weight = hn::Set(d, weights[1]);
  const auto blend = [&](size_t at) HWY_ATTR {
    const auto sum = hn::Add(hn::MulHigh(hn::Load(d, upper + at), upper_weight),
                             hn::MulHigh(hn::Load(d, lower + at), lower_weight));
    return hn::BitCast(d8, hn::Add(sum, hn::Set(d, bias)));
  };
  for (size_t at = 0; at < width; at += 2 * lanes) {
    hn::StoreU(hn::ConcatOdd(d8, blend(at + lanes), blend(at)), d8, out + at);
  }
}

template <size_t kPlanes, size_t kLanes>
void enlarge_with(const RowFilter<kLanes>& across, const RowSource& source, const Filter& x, const Filter& y,
                  RowWriter& writer) {
  const size_t width = size_t(x.size()) * source.channels / kPlanes;
  const size_t stride = in_whole_vectors(width);
  // A copy of the source's row has room to read past its end.
  const size_t source_stride = source.row_bytes() / kPlanes + kMaxVectorBytes;
  std::vector<uint8_t> copy(3 * source_stride);
  const Row planes = {copy.data(), &copy[source_stride], &copy[2 * source_stride]};
  // Only the last two filtered rows are kept, so they never leave the cache.
  const auto ring = zeroed_words(2 * kPlanes * stride);
  const auto filtered = [&](int row) { return ring.get() + kPlanes * stride * (row % 2); };

  constexpr int kBand = 16;
  View band;
  int next_row = 0;
  for (int row = 0; row < y.size(); ++row) {
    for (; next_row < y.first[row] + y.counts[row]; ++next_row) {
      if (next_row % kBand == 0)
        band = source.rows({next_row, std::min(next_row + kBand, source.size.height)});
      if (kPlanes == 3) {
        split(band.row(next_row % kBand), source.size.width, false, planes);
      } else {
        std::memcpy(planes[0], band.row(next_row % kBand), source.row_bytes());
      }
      across.template apply<kPlanes>(planes, filtered(next_row), stride);
    }
    const Row out = writer.place(row);
    for (size_t plane = 0; plane < kPlanes; ++plane) {
      blend_rows(filtered(y.first[row]) + plane * stride, filtered(y.first[row] + 1) + plane * stride,
                 &y.fixed_weights[size_t(row) * 2], rounding_bias(x, y), width, out[plane]);
    }
    writer.write(row, out);
  }
}

inline void enlarge(const RowSource& source, const Filter& x, const Filter& y, RowWriter& writer) {
  if (!writer.interleaves()) return enlarge_with<3>(RowFilter<16>(x, 1, x.first), source, x, y, writer);
  std::vector<int> sources;
  sources.reserve(size_t(x.size()) * source.channels);
  for (const int pixel : x.first) {
    for (int channel = 0; channel < source.channels; ++channel) {
      sources.push_back(pixel * source.channels + writer.format().source_of(channel));
    }
  }
  if (const RowFilter<16> wide(x, source.channels, sources); wide.fits()) {
    enlarge_with<1>(wide, source, x, y, writer);
  } else {
    enlarge_with<1>(RowFilter<8>(x, source.channels, sources), source, x, y, writer);
  }
}
