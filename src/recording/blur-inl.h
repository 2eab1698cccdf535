// These are Kernels::box_blur and convolve. kernels.cpp includes this once for each instruction set.
namespace blurring {

using namespace strips;

// A box's weighted sum has 32 bits, of which only the top 8 count. So it is worked out in halves.
class BoxWeights {
 public:
  HWY_INLINE explicit BoxWeights(const Box& box)
      : inner_low_(hn::Set(Words(), uint16_t(box.inner))),
        inner_high_(hn::Set(Words(), uint16_t(box.inner >> 16))),
        outer_low_(hn::Set(Words(), uint16_t(box.outer))),
        outer_high_(hn::Set(Words(), uint16_t(box.outer >> 16))) {}

  [[nodiscard]] HWY_INLINE hn::Vec<Words> level(hn::Vec<Words> inner, hn::Vec<Words> outer) const {
    // The first is the complement of one lower half: if the other exceeds it, their sum carries.
    const auto room = hn::Not(hn::Mul(inner, inner_low_));
    const auto lacks_carry = hn::Eq(hn::SaturatedSub(hn::Mul(outer, outer_low_), room), hn::Zero(Words()));
    const auto rounding = hn::Add(hn::Set(Words(), 128 + 1), hn::VecFromMask(Words(), lacks_carry));
    const auto lows = hn::Add(hn::MulHigh(inner, inner_low_), hn::MulHigh(outer, outer_low_));
    const auto highs = hn::Add(hn::Mul(inner, inner_high_), hn::Mul(outer, outer_high_));
    return hn::ShiftRight<8>(hn::Add(hn::Add(lows, highs), rounding));
  }

 private:
  hn::Vec<Words> inner_low_;
  hn::Vec<Words> inner_high_;
  hn::Vec<Words> outer_low_;
  hn::Vec<Words> outer_high_;
};

// Makes one pass over lines of one vector.
HWY_NOINLINE inline void blur_lines(const uint8_t* HWY_RESTRICT in, int count, const Box& box,
                                    uint8_t* HWY_RESTRICT out) {
  const BoxWeights weights(box);
  const int radius = box.radius;
  const auto line = [in, count](int at) { return in + size_t(std::clamp(at, 0, count - 1)) * kLanes; };
  // These sum the box of the line before.
  auto even = hn::Zero(Words());
  auto odd = even;
  for (int at = -radius - 1; at < radius; ++at) {
    even = hn::Add(even, even_bytes(load_words(line(at))));
    odd = hn::Add(odd, odd_bytes(load_words(line(at))));
  }
  auto entering = load_words(line(radius));
  for (int at = 0; at < count; ++at) {
    const auto before = load_words(in + size_t(std::max(at - radius - 1, 0)) * kLanes);
    const auto after = load_words(in + size_t(std::min(at + radius + 1, count - 1)) * kLanes);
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

inline void copy_lines(const uint8_t* in, size_t in_stride, int count, uint8_t* out, size_t out_stride) {
  for (int at = 0; at < count; ++at) store_words(load_words(in + at * in_stride), out + at * out_stride);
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

using Floats = hn::Repartition<float, Bytes>;
using Quads = hn::Repartition<uint32_t, Bytes>;
using Integers = hn::RebindToSigned<Quads>;

// Returns one byte of every four.
template <int kByte>
HWY_INLINE hn::Vec<Floats> floats_at(const uint8_t* from) {
  const auto quads = hn::BitCast(Quads(), hn::LoadU(Bytes(), from + kByte));
  return hn::ConvertTo(Floats(), hn::BitCast(Integers(), hn::And(quads, hn::Set(Quads(), 255))));
}

// Each lane has four neighbouring outputs, which share their six inputs of a row.
HWY_INLINE void add_row(const uint8_t* from, const float* weights, hn::Vec<Floats> (&sums)[4]) {
  const hn::Vec<Floats> levels[] = {floats_at<-1>(from), floats_at<0>(from), floats_at<1>(from),
                                    floats_at<2>(from),  floats_at<3>(from), floats_at<4>(from)};
#pragma GCC unroll 4
  for (size_t i = 0; i < 4; ++i) {
    const auto two = hn::Add(hn::Mul(levels[i], hn::Set(Floats(), weights[0])),
                             hn::Mul(levels[i + 1], hn::Set(Floats(), weights[1])));
    sums[i] = hn::Add(sums[i], hn::Add(two, hn::Mul(levels[i + 2], hn::Set(Floats(), weights[2]))));
  }
}

template <int kByte>
HWY_INLINE hn::Vec<Quads> as_byte(hn::Vec<Floats> sum) {
  const auto level = hn::ConvertTo(Integers(), hn::Clamp(sum, hn::Zero(Floats()), hn::Set(Floats(), 255)));
  return hn::ShiftLeft<8 * kByte>(hn::BitCast(Quads(), level));
}

inline void convolve_row(const uint8_t* in, size_t stride, int width, Convolution convolution,
                         uint8_t* HWY_RESTRICT out) {
  const auto start = hn::Set(Floats(), convolution.offset + 0.5F);
  for (int x = 0; x < width; x += kLanes) {
    hn::Vec<Floats> sums[] = {start, start, start, start};
    add_row(in + stride + x, &convolution.weights[0], sums);
    add_row(in + x, &convolution.weights[3], sums);
    add_row(in - stride + x, &convolution.weights[6], sums);
    const auto quads = hn::Or(hn::Or(as_byte<0>(sums[0]), as_byte<1>(sums[1])),
                              hn::Or(as_byte<2>(sums[2]), as_byte<3>(sums[3])));
    hn::StoreU(hn::BitCast(Bytes(), quads), Bytes(), out + x);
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
