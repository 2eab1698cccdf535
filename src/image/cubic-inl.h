// These are the two passes of a bicubic resize. kernels.cpp includes this once for each instruction set.

// A column of the strip is 16 lanes, so the pass along the rows needs no shuffle.
inline void cubic_across(const uint8_t* strip, const Filter& x, float* out, size_t stride) {
  constexpr size_t kColumn = size_t{kCubicStrip} * 4;
  const bool rounds = x.rounds_between_passes;
  const int32_t* weights = x.cubic_weights.data();
  for (int column = 0; column < x.size(); ++column, weights += x.taps, out += 3) {
    const int count = x.counts[column];
    alignas(kMaxVectorBytes) float sums[kColumn];
    for (size_t lane = 0; lane < kColumn; lane += kInts) {
      const uint8_t* taps = strip + x.first[column] * kColumn + lane;
      IntVec sum = ints(rounds ? kCubicUnit / 2 : 0);
      for (int k = 0; k < count; ++k)
        sum = hn::Add(sum, hn::Mul(load_as_ints(taps + k * kColumn), ints(weights[k])));
      hn::Store(rounds ? to_floats(hn::Min(hn::Max(hn::ShiftRight<kCubicBits>(sum), ints(0)), ints(255)))
                       : hn::Mul(to_floats(sum), floats(1.0F / kCubicUnit)),
                FloatTag(), sums + lane);
    }
    for (size_t row = 0; row < kCubicStrip; ++row) std::memcpy(out + row * stride, sums + row * 4, 16);
  }
}

inline void cubic_down(std::span<const float* const> rows, const float* weights, size_t count, uint8_t* out) {
  for (size_t at = 0; at < count; at += kInts) {
    FloatVec sum = floats(0.5F);
    for (size_t k = 0; k < rows.size(); ++k)
      sum = hn::Add(sum, hn::Mul(hn::LoadU(FloatTag(), rows[k] + at), floats(weights[k])));
    store_as_bytes(to_ints(sum), out + at);
  }
}
