// This is Kernels::resample. kernels.cpp includes this once for each instruction set.
namespace resampling {

using namespace strips;
using ShortTag = hn::RebindToSigned<WordTag>;
using ShortVec = hn::Vec<ShortTag>;

// A multiply-add takes two inputs, and weights of 16 bits. So each weight is split in two.
inline constexpr int kLowBits = 11;
// Rows of more bytes than this are likely to come from the main memory.
inline constexpr size_t kCachedBytes = size_t{1} << 20;

// Each word holds a part of the weights of two inputs.
struct Pair {
  uint32_t low;
  uint32_t high;
};

// These are taps as the vectors need them. An odd number of them starts with a pair of one input.
class PairedTaps {
 public:
  explicit PairedTaps(const Taps& taps)
      : taps_(taps), most_pairs_((taps.taps + 1) / 2), pairs_(taps.first.size() * most_pairs_) {
    const auto both = [](int32_t first, int32_t second) { return uint16_t(first) | uint32_t(second) << 16; };
    constexpr int32_t kLow = (1 << kLowBits) - 1;
    for (size_t output = 0; output < taps.first.size(); ++output) {
      const int32_t* weights = &taps.weights[output * taps.taps];
      const int count = taps.counts[output];
      Pair* pair = &pairs_[output * most_pairs_];
      for (int k = 1 - count % 2; k < count; k += 2) {
        const int32_t first = k > 0 ? weights[k - 1] : 0;
        *pair++ = {both(first & kLow, weights[k] & kLow), both(first >> kLowBits, weights[k] >> kLowBits)};
      }
    }
  }

  [[nodiscard]] int outputs() const { return int(taps_.first.size()); }
  [[nodiscard]] Range window(int output) const {
    return {taps_.first[output], taps_.first[output] + taps_.counts[output]};
  }
  [[nodiscard]] const Pair* pairs(int output) const { return &pairs_[output * most_pairs_]; }
  // Returns the second of two weights that add up to one, as in a bilinear enlargement. Otherwise it is
  // negative.
  [[nodiscard]] int32_t share_of_second(int output) const {
    const int32_t* weights = &taps_.weights[size_t(output) * taps_.taps];
    const bool is_share =
        taps_.counts[output] == 2 && weights[0] >= 0 && weights[0] + weights[1] == 1 << Taps::kBits;
    return is_share ? weights[1] : -1;
  }

 private:
  const Taps& taps_;
  size_t most_pairs_;
  std::vector<Pair> pairs_;
};

// Returns the rounded share of the way between two levels. The share is high * 2^16 + low, and no bit of the
// low product's lower half can reach the result.
HWY_INLINE WordVec way_between(WordVec from, WordVec to, ShortVec low, ShortVec high) {
  const auto way = hn::BitCast(ShortTag(), hn::Sub(to, from));
  const auto upper = hn::Add(hn::MulHigh(way, low), hn::Mul(way, high));
  return hn::BitCast(WordTag(), hn::MulFixedPoint15(upper, hn::Set(ShortTag(), 1 << (31 - Taps::kBits))));
}

HWY_INLINE void mix_two(const uint8_t* top, size_t stride, int32_t share, int width, uint8_t* out) {
  const auto low = hn::Set(ShortTag(), int16_t(share));
  const auto high = hn::Set(ShortTag(), int16_t((share + 0x8000) >> 16));
  for (int x = 0; x < width; x += kLanes) {
    const auto from = load_bytes(top + x);
    const auto to = load_bytes(top + stride + x);
    const auto even = way_between(even_bytes(from), even_bytes(to), low, high);
    const auto odd = way_between(odd_bytes(from), odd_bytes(to), low, high);
    store_words(hn::Add(hn::BitCast(WordTag(), from), joined(even, odd)), out + x);
  }
}

// Multiplies words, and adds each two neighbours.
HWY_INLINE IntVec products(WordVec levels, uint32_t weights) {
  auto rest = hn::Zero(IntTag());
  const auto some = hn::ReorderWidenMulAccumulate(IntTag(), hn::BitCast(ShortTag(), levels),
                                                  hn::BitCast(ShortTag(), ints(int32_t(weights))),
                                                  hn::Zero(IntTag()), rest);
  return hn::RearrangeToOddPlusEven(some, rest);
}

// These are the sums of a quarter of a vector's bytes.
struct Quarter {
  HWY_INLINE void add(WordVec levels, Pair pair) {
    low = hn::Add(low, products(levels, pair.low));
    high = hn::Add(high, products(levels, pair.high));
  }
  [[nodiscard]] HWY_INLINE IntVec total() const {
    return hn::ShiftRight<Taps::kBits>(hn::Add(low, hn::ShiftLeft<kLowBits>(high)));
  }

  IntVec low;
  IntVec high;
};

// They are those of the even and the odd bytes of each block's lower half, and then of its upper half.
using Quarters = Quarter[4];

HWY_INLINE void add_pair(const uint8_t* first, const uint8_t* second, Pair pair, Quarters& sums) {
  const auto one = hn::BitCast(WordTag(), load_bytes(first));
  const auto other = hn::BitCast(WordTag(), load_bytes(second));
  const auto lower = hn::BitCast(ByteTag(), hn::InterleaveLower(WordTag(), one, other));
  const auto upper = hn::BitCast(ByteTag(), hn::InterleaveUpper(WordTag(), one, other));
  sums[0].add(even_bytes(lower), pair);
  sums[1].add(odd_bytes(lower), pair);
  sums[2].add(even_bytes(upper), pair);
  sums[3].add(odd_bytes(upper), pair);
}

// On x86 and on ARM the demotion goes block by block, which undoes the interleaving.
HWY_INLINE WordVec levels_of(const Quarter& lower, const Quarter& upper) {
  const auto levels = hn::ReorderDemote2To(ShortTag(), lower.total(), upper.total());
  return hn::BitCast(WordTag(), hn::Clamp(levels, hn::Zero(ShortTag()), hn::Set(ShortTag(), 255)));
}

// Makes one output row or line, from the inputs that start at `top`. Meanwhile it fetches the `coming` inputs
// after those.
HWY_INLINE void weigh(const PairedTaps& taps, int output, const uint8_t* top, size_t stride, int coming,
                      int width, uint8_t* HWY_RESTRICT out) {
  if (const int32_t share = taps.share_of_second(output); share >= 0)
    return mix_two(top, stride, share, width, out);
  const int count = taps.window(output).size();
  const Pair* pairs = taps.pairs(output);
  const Quarter start{ints(1 << (Taps::kBits - 1)), hn::Zero(IntTag())};
  for (int x = 0; x < width; x += kLanes) {
    for (int k = count; k < count + coming; ++k) hwy::Prefetch(top + k * stride + x);
    Quarters sums = {start, start, start, start};
    const uint8_t* row = top + x + (count % 2 == 0 ? stride : 0);
    add_pair(top + x, row, pairs[0], sums);
    for (int k = 1; k < (count + 1) / 2; ++k, row += 2 * stride)
      add_pair(row + stride, row + 2 * stride, pairs[k], sums);
    store_words(joined(levels_of(sums[0], sums[2]), levels_of(sums[1], sums[3])), out + x);
  }
}

// This is the pass along the rows, with the memory of one strip.
class Across {
 public:
  Across(const Taps& taps, int inputs)
      : taps_(taps), inputs_(inputs), before_(take_lines(inputs)), after_(take_lines(taps_.outputs())) {}

  // The strip's first row goes to `out`'s row `top`.
  void run(const Plane& in, Range strip, const Plane& out, int top) const {
    const uint8_t* before = before_.get();
    uint8_t* after = after_.get();
    const int outputs = taps_.outputs();
    to_lines(in, strip, inputs_, before_.get());
    for (int x = 0; x < outputs; ++x)
      weigh(taps_, x, before + size_t(taps_.window(x).begin) * kLanes, kLanes, 0, kLanes, after + x * kLanes);
    to_rows(after, outputs, out, {top, top + strip.size()});
  }

 private:
  PairedTaps taps_;
  int inputs_;
  std::shared_ptr<uint8_t> before_;
  std::shared_ptr<uint8_t> after_;
};

// `in` starts with the rows `held`. This makes the outputs from `y` on that need no others, and returns the
// next.
HWY_NOINLINE inline int weigh_down(const PairedTaps& taps, const Plane& in, Range held, int width,
                                   const Plane& out, int y) {
  const bool is_cold = held.size() * in.stride > kCachedBytes;
  for (; y < taps.outputs() && taps.window(y).end <= held.end; ++y) {
    const Range own = taps.window(y);
    const int coming = is_cold ? taps.window(std::min(y + 1, taps.outputs() - 1)).end - own.end : 0;
    weigh(taps, y, in.row(own.begin - held.begin), in.stride, coming, width, out.row(y));
  }
  return y;
}

// Only a band of the rows between the passes exists at a time, so that it stays in the cache.
inline void resample_both(const Planes& in, const Across& across, const Taps& down, const Planes& out) {
  const PairedTaps taps(down);
  const Planes band = Planes::allocate({out.size.width, std::min(2 * down.taps + kLanes, in.size.height)}, 1);
  for (int channel = 0; channel < in.count; ++channel) {
    Range held;
    for (int y = 0; y < out.size.height;) {
      const Range strip = strip_at(held.end, in.size.height);
      if (strip.end - held.begin > band.size.height) {
        const Range kept{std::min(down.first[y], held.end), held.end};
        std::memmove(band[0].data, band[0].row(kept.begin - held.begin), kept.size() * band[0].stride);
        held = kept;
      }
      across.run(in[channel], strip, band[0], held.size());
      held.end = strip.end;
      y = weigh_down(taps, band[0], held, out.size.width, out[channel], y);
    }
  }
}

inline void resample(const Planes& in, const Taps* across, const Taps* down, const Planes& out) {
  const auto [width, height] = in.size;
  if (across != nullptr) {
    const Across pass(*across, width);
    if (down != nullptr) return resample_both(in, pass, *down, out);
    for (int channel = 0; channel < in.count; ++channel) {
      for (int y = 0; y < height; y += kLanes) pass.run(in[channel], strip_at(y, height), out[channel], y);
    }
  } else if (down != nullptr) {
    const PairedTaps taps(*down);
    for (int channel = 0; channel < in.count; ++channel)
      weigh_down(taps, in[channel], {0, height}, width, out[channel], 0);
  } else {
    out.copy_from(in);
  }
}

}  // namespace resampling

inline void use_resample(Kernels& all) { all.resample = resampling::resample; }
