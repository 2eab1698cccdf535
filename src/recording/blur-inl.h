// These are Kernels::box_blur and convolve. kernels.cpp includes this once for each instruction set.
namespace blurring {

using namespace strips;

// A box's weighted sum has 32 bits, of which only the top 8 count. So it is worked out in halves.
class BoxWeights {
 public:
  HWY_INLINE explicit BoxWeights(const Box& box)
      : inner_low_(words(int(box.inner))),
        inner_high_(words(int(box.inner >> 16))),
        outer_low_(words(int(box.outer))),
        outer_high_(words(int(box.outer >> 16))) {}

  [[nodiscard]] HWY_INLINE WordVec level(WordVec inner, WordVec outer) const {
    // The first is the complement of one lower half: if the other exceeds it, their sum carries.
    const auto room = hn::Not(hn::Mul(inner, inner_low_));
    const auto lacks_carry = hn::Eq(hn::SaturatedSub(hn::Mul(outer, outer_low_), room), hn::Zero(WordTag()));
    const auto rounding = hn::Add(words(128 + 1), hn::VecFromMask(WordTag(), lacks_carry));
    const auto lows = hn::Add(hn::MulHigh(inner, inner_low_), hn::MulHigh(outer, outer_low_));
    const auto highs = hn::Add(hn::Mul(inner, inner_high_), hn::Mul(outer, outer_high_));
    return hn::ShiftRight<8>(hn::Add(hn::Add(lows, highs), rounding));
  }

 private:
  WordVec inner_low_;
  WordVec inner_high_;
  WordVec outer_low_;
  WordVec outer_high_;
};

// Makes one pass over lines of one vector.
HWY_NOINLINE inline void blur_lines(const uint8_t* HWY_RESTRICT in, int count, const Box& box,
                                    uint8_t* HWY_RESTRICT out) {
  const BoxWeights weights(box);
  const int radius = box.radius;
  const auto line = [in, count](int at) { return in + size_t(std::clamp(at, 0, count - 1)) * kLanes; };
  // These sum the box of the line before.
  auto even = hn::Zero(WordTag());
  auto odd = even;
  for (int at = -radius - 1; at < radius; ++at) {
    even = hn::Add(even, even_bytes(load_bytes(line(at))));
    odd = hn::Add(odd, odd_bytes(load_bytes(line(at))));
  }
  auto entering = load_bytes(line(radius));
  for (int at = 0; at < count; ++at) {
    const auto before = load_bytes(in + size_t(std::max(at - radius - 1, 0)) * kLanes);
    const auto after = load_bytes(in + size_t(std::min(at + radius + 1, count - 1)) * kLanes);
    even = hn::Add(even, hn::Sub(even_bytes(entering), even_bytes(before)));
    odd = hn::Add(odd, hn::Sub(odd_bytes(entering), odd_bytes(before)));
    store_words(joined(weights.level(even, hn::Add(even_bytes(before), even_bytes(after))),
                       weights.level(odd, hn::Add(odd_bytes(before), odd_bytes(after)))),
                out + size_t(at) * kLanes);
    entering = after;
  }
}

// Returns which of the two holds the result.
inline const uint8_t* blur_passes(uint8_t* lines, uint8_t* spare, int count, const Box& box, int passes) {
  for (int pass = 0; pass < passes; ++pass) {
    blur_lines(lines, count, box, spare);
    std::swap(lines, spare);
  }
  return lines;
}

inline void box_blur(const Planes& in, const Box* across, const Box* down, int passes, const Planes& out) {
  if (across == nullptr && down == nullptr) return out.copy_from(in);
  const auto [width, height] = in.size;
  const auto lines = take_lines(std::max(width, height));
  const auto spare = take_lines(std::max(width, height));
  for (int channel = 0; channel < in.count; ++channel) {
    const Plane& made = out[channel];
    for (int y = 0; across != nullptr && y < height; y += kLanes) {
      const Range strip = strip_at(y, height);
      to_lines(in[channel], strip, width, lines.get());
      to_rows(blur_passes(lines.get(), spare.get(), width, *across, passes), width, made, strip);
    }
    const Plane& so_far = across != nullptr ? made : in[channel];
    for (int x = 0; down != nullptr && x < width; x += kLanes) {
      copy_lines(so_far.data + x, so_far.stride, height, lines.get(), kLanes);
      const uint8_t* blurred = blur_passes(lines.get(), spare.get(), height, *down, passes);
      copy_lines(blurred, kLanes, height, made.data + x, made.stride);
    }
  }
}

// Returns one byte of every four.
template <int kByte>
HWY_INLINE FloatVec floats_at(const uint8_t* from) {
  return to_floats(hn::And(hn::BitCast(IntTag(), load_bytes(from + kByte)), ints(0xff)));
}

// Each lane has four neighbouring outputs, which share their six inputs of a row.
HWY_INLINE void add_row(const uint8_t* from, const float* weights, FloatVec (&sums)[4]) {
  const FloatVec levels[] = {floats_at<-1>(from), floats_at<0>(from), floats_at<1>(from),
                             floats_at<2>(from),  floats_at<3>(from), floats_at<4>(from)};
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) {
    const auto two =
        hn::Add(hn::Mul(levels[i], floats(weights[0])), hn::Mul(levels[i + 1], floats(weights[1])));
    sums[i] = hn::Add(sums[i], hn::Add(two, hn::Mul(levels[i + 2], floats(weights[2]))));
  }
}

template <int kByte>
HWY_INLINE IntVec as_byte(FloatVec sum) {
  return hn::ShiftLeft<8 * kByte>(to_ints(hn::Clamp(sum, floats(0), floats(255))));
}

inline void convolve_row(const uint8_t* in, size_t stride, int width, Convolution convolution,
                         uint8_t* HWY_RESTRICT out) {
  const auto start = floats(convolution.offset + 0.5F);
  for (int x = 0; x < width; x += kLanes) {
    FloatVec sums[] = {start, start, start, start};
    add_row(in + stride + x, &convolution.weights[0], sums);
    add_row(in + x, &convolution.weights[3], sums);
    add_row(in - stride + x, &convolution.weights[6], sums);
    const auto quads = hn::Or(hn::Or(as_byte<0>(sums[0]), as_byte<1>(sums[1])),
                              hn::Or(as_byte<2>(sums[2]), as_byte<3>(sums[3])));
    hn::StoreU(hn::BitCast(ByteTag(), quads), ByteTag(), out + x);
  }
  out[0] = in[0];
  out[width - 1] = in[width - 1];
}

inline void convolve(const Planes& in, const Convolution& convolution, const Planes& out) {
  const auto [width, height] = in.size;
  for (int channel = 0; channel < in.count; ++channel) {
    for (const int y : {0, height - 1}) std::memcpy(out[channel].row(y), in[channel].row(y), width);
    for (int y = 1; y < height - 1; ++y)
      convolve_row(in[channel].row(y), in[channel].stride, width, convolution, out[channel].row(y));
  }
}

}  // namespace blurring

inline void use_blur(Kernels& all) {
  all.box_blur = blurring::box_blur;
  all.convolve = blurring::convolve;
}
