// This is Kernels::convert. kernels.cpp includes this once for each instruction set. The scalar kernel has
// the same steps, and is the one to read.

using Floats = hn::CappedTag<float, 8>;
using Levels = hn::Vec<Floats>;
using Colour = Levels[3];

HWY_INLINE Levels all(float value) { return hn::Set(Floats(), value); }

HWY_INLINE Levels load_levels(const uint8_t* levels) {
  const auto bytes = hn::LoadU(hn::Rebind<uint8_t, Floats>(), levels);
  return hn::ConvertTo(Floats(), hn::PromoteTo(hn::RebindToSigned<Floats>(), bytes));
}

HWY_INLINE auto truncated(Levels values) { return hn::ConvertTo(hn::RebindToSigned<Floats>(), values); }

// `offsets` say which of red, green and blue each channel of the result is, as a turn of the hue.
HWY_INLINE void distort(Colour& rgb, const Distortion& by, const std::array<float, 3>& offsets) {
  for (Levels& level : rgb) level = hn::Mul(hn::Add(level, all(by.brightness)), all(by.contrast_before));
  const Levels red = rgb[0];
  const Levels green = rgb[1];
  const Levels blue = rgb[2];
  const Levels value = hn::Max(hn::Max(red, green), blue);
  const Levels spread = hn::Sub(value, hn::Min(hn::Min(red, green), blue));
  Levels saturation = hn::Mul(hn::Div(spread, hn::Add(hn::Abs(value), all(kTiny))), all(by.saturation));
  if (by.saturation > 1) saturation = hn::Min(saturation, all(1));
  const auto is_red = hn::Eq(value, red);
  const auto is_green = hn::Eq(value, green);
  const Levels lean = hn::IfThenElse(is_red, hn::Sub(green, blue),
                                     hn::IfThenElse(is_green, hn::Sub(blue, red), hn::Sub(red, green)));
  const Levels sector = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, all(2), all(4)));
  const Levels hue = hn::Add(hn::Add(hn::Div(lean, hn::Add(spread, all(kTiny))), sector), all(by.hue / 60));
#pragma GCC unroll 3
  for (size_t channel = 0; channel < 3; ++channel) {
    Levels turn = hn::Add(hue, all(offsets[channel]));
    turn = hn::Sub(turn, hn::Mul(all(6), hn::ConvertTo(Floats(), truncated(hn::Mul(turn, all(1.0F / 6))))));
    const Levels dip = hn::Clamp(hn::Min(turn, hn::Sub(all(4), turn)), all(0), all(1));
    rgb[channel] = hn::Mul(hn::Sub(value, hn::Mul(hn::Mul(value, saturation), dip)), all(by.contrast_after));
  }
}

// float16 goes as its bits, in a uint16_t.
template <typename Number>
HWY_INLINE auto narrowed(Levels values) {
  const hn::Rebind<Number, Floats> d;
  if constexpr (std::is_same_v<Number, float>) {
    return values;
  } else if constexpr (std::is_same_v<Number, uint8_t>) {
    return hn::DemoteTo(d, truncated(hn::Clamp(hn::Add(values, all(0.5F)), all(0), all(255))));
  } else {
    // It is rounded here, because some instruction sets cut the rest off.
    const hn::RebindToUnsigned<Floats> d32;
    const auto is_tiny = hn::Lt(hn::Abs(values), all(kSmallestFloat16));
    auto bits = hn::BitCast(d32, hn::IfThenZeroElse(is_tiny, hn::Clamp(values, all(-65504), all(65504))));
    bits = hn::Add(bits, hn::Add(hn::And(hn::ShiftRight<13>(bits), hn::Set(d32, 1)), hn::Set(d32, 0xfff)));
    const Levels rounded = hn::BitCast(Floats(), hn::AndNot(hn::Set(d32, 0x1fff), bits));
    return hn::BitCast(d, hn::DemoteTo(hn::Rebind<hwy::float16_t, Floats>(), rounded));
  }
}

// Takes copies, which no store can alias.
template <typename Number>
void convert_to(Row levels, size_t count, const Format format, const std::optional<Distortion> distortion,
                const Row out) {
  const hn::Rebind<Number, Floats> d;
  const size_t lanes = hn::Lanes(d);
  std::array<float, 3> offsets{};
  for (int c = 0; distortion && c < 3; ++c)
    offsets[c] = float(17 - 2 * distortion->order[format.source_of(c)]);
  if (format.bgr && !distortion) std::swap(levels[0], levels[2]);
  for (size_t next = 0; next < count; next += lanes) {
    const size_t at = std::min(next, count - lanes);  // the last vector overlaps the one before
    Colour colour = {load_levels(levels[0] + at), load_levels(levels[1] + at), load_levels(levels[2] + at)};
    if (distortion) distort(colour, *distortion, offsets);
    const auto channel = [&](size_t c) HWY_ATTR {
      return narrowed<Number>(hn::Mul(hn::Sub(colour[c], all(format.mean[c])), all(format.factor[c])));
    };
    if (format.channels_last) {
      hn::StoreInterleaved3(channel(0), channel(1), channel(2), d,
                            reinterpret_cast<Number*>(out[0]) + at * 3);
    } else {
#pragma GCC unroll 3
      for (size_t c = 0; c < 3; ++c) hn::StoreU(channel(c), d, reinterpret_cast<Number*>(out[c]) + at);
    }
  }
}

inline void convert(const Row& levels, size_t count, const Format& format,
                    const std::optional<Distortion>& distortion, const Row& out) {
  if (count < hn::Lanes(Floats())) return scalar_kernels().convert(levels, count, format, distortion, out);
  if (format.depth == Depth::kFloat32) return convert_to<float>(levels, count, format, distortion, out);
  if (format.depth == Depth::kFloat16) return convert_to<uint16_t>(levels, count, format, distortion, out);
  convert_to<uint8_t>(levels, count, format, distortion, out);
}
