// These are Kernels::shift_hsv and shift_hue. kernels.cpp includes this once for each instruction set. The
// scalar kernels have the same steps, and are the ones to read. All but the divisions is done in 16 bits.

using ThreeWords = WordVec[3];

// Words widen to ints as bytes do to words, with their signs.
HWY_INLINE IntVec even_words(WordVec values) {
  return hn::ShiftRight<16>(hn::ShiftLeft<16>(hn::BitCast(IntTag(), values)));
}
HWY_INLINE IntVec odd_words(WordVec values) { return hn::ShiftRight<16>(hn::BitCast(IntTag(), values)); }

// Calls `work` with the even and then the odd words of its arguments, and puts the results together.
template <typename Work, typename... Arguments>
HWY_INLINE WordVec in_ints(Work work, Arguments... arguments) {
  const IntVec even = hn::And(work(even_words(arguments)...), ints(0xffff));
  return hn::BitCast(WordTag(), hn::Or(even, hn::ShiftLeft<16>(work(odd_words(arguments)...))));
}

// It takes values under twice the period. A smaller one wraps round when the period is taken off.
HWY_INLINE WordVec modulo(WordVec values, int period) {
  return hn::Min(values, hn::Sub(values, words(period)));
}

// Converts from hue, saturation and value to red, green and blue, which it leaves in the high bytes.
HWY_INLINE void from_hsv(ThreeWords& pixels, const HueScale& scale) {
  const WordVec hue = pixels[0];
  const WordVec product = hn::Mul(pixels[2], pixels[1]);
  const WordVec chroma = hn::Add(product, hn::MulHigh(product, words(scale.extra)));
  const WordVec top = hn::Add(hn::ShiftLeft<8>(pixels[2]), words(scale.bias));
#pragma GCC unroll 3
  for (int channel = 0; channel < 3; ++channel) {
    const WordVec turn = modulo(hn::Add(hue, words((5 - 2 * channel) * scale.sector)), 6 * scale.sector);
    const WordVec dip =
        hn::Min(hn::Min(turn, hn::SaturatedSub(words(4 * scale.sector), turn)), words(scale.sector));
    pixels[channel] = hn::Sub(top, hn::MulHigh(chroma, hn::Mul(dip, words(scale.step))));
  }
}

// The first of `stages` takes red, green and blue in the low bytes of words, and the last leaves them in the
// high bytes. Each runs over a chunk in a loop of its own: in one loop their constants would not fit into the
// registers, and the processor could not overlap one vector's divisions with the next one's.
template <typename... Stages>
HWY_INLINE void change_pixels(Row planes, size_t count, Row out, Stages... stages) {
  constexpr size_t kVectors = 32;
  const ByteTag d;
  ThreeWords pixels[2 * kVectors];  // the even ones of a vector, and then the odd ones
  size_t places[kVectors];          // of each vector, in `pixels`
  for (size_t first = 0; first < count; first += kVectors * kBytes) {
    const size_t vectors = std::min(kVectors, hwy::DivCeil(count - first, kBytes));
    ByteVec before[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
    size_t used = 0;
    for (size_t vector = 0; vector < vectors; ++vector) {
      ByteVec changes = hn::Zero(d);
#pragma GCC unroll 3
      for (size_t channel = 0; channel < 3; ++channel) {
        const ByteVec bytes = hn::LoadU(d, planes[channel] + first + vector * kBytes);
        changes = hn::Or(changes, hn::Xor(bytes, before[channel]));
        before[channel] = bytes;
        pixels[used][channel] = even_bytes(bytes);
        pixels[used + 1][channel] = odd_bytes(bytes);
      }
      // Much of a mosaic is fill, where a vector equals the one before it.
      if (vector == 0 || !hn::AllTrue(d, hn::Eq(changes, hn::Zero(d)))) used += 2;
      places[vector] = used - 2;
    }
    const auto run = [&](auto stage) HWY_ATTR __attribute__((always_inline)) {
      for (size_t at = 0; at < used; ++at) stage(pixels[at]);
    };
    (run(stages), ...);
    for (size_t vector = 0; vector < vectors; ++vector) {
      const size_t place = places[vector];
#pragma GCC unroll 3
      for (size_t channel = 0; channel < 3; ++channel) {
        hn::StoreU(high_bytes_of(pixels[place][channel], pixels[place + 1][channel]), d,
                   out[channel] + first + vector * kBytes);
      }
    }
  }
}

// Returns the quotient plus `added`, which must make it positive. Adding 2^23 to a float rounds it, and
// leaves the whole number in its low 23 bits. The bits above reach the product only from bit 24 on, which is
// cut off.
HWY_INLINE WordVec scaled_quotient(WordVec dividends, WordVec divisors, float scale, int added) {
  const auto product = [=](IntVec dividend, IntVec divisor) HWY_ATTR {
    const FloatVec reciprocal = hn::Add(hn::Div(floats(scale * 4096), to_floats(divisor)), floats(0x1p23F));
    return hn::Add(hn::Mul(dividend, hn::BitCast(IntTag(), reciprocal)), ints(2048 + (added << 12)));
  };
  const WordVec positive = hn::Max(divisors, words(1));
  const IntVec even = product(even_words(dividends), hn::And(hn::BitCast(IntTag(), positive), ints(0xffff)));
  const IntVec odd = product(odd_words(dividends), odd_words(positive));
  return hn::BitCast(WordTag(), hn::OrAnd(hn::And(hn::ShiftRight<12>(even), ints(0xfff)),
                                          hn::ShiftLeft<4>(odd), ints(0xfff0000)));
}

HWY_INLINE WordVec adjusted(WordVec levels, uint16_t gain, int16_t offset) {
  const hn::RebindToSigned<WordTag> d;
  const auto sum = hn::BitCast(d, hn::Add(hn::MulHigh(hn::ShiftLeft<2>(levels), words(gain)), words(offset)));
  return hn::BitCast(WordTag(), hn::Min(hn::Max(sum, hn::Zero(d)), hn::Set(d, 255)));
}

// Converts to the hue times the spread, the spread, and the value.
HWY_INLINE void to_hexagon(ThreeWords& pixels) {
  const WordVec red = pixels[0];
  const WordVec green = pixels[1];
  const WordVec blue = pixels[2];
  const WordVec value = hn::Max(hn::Max(red, green), blue);
  const WordVec spread = hn::Sub(value, hn::Min(hn::Min(red, green), blue));
  pixels[0] = hn::IfThenElse(
      hn::Eq(value, red), hn::Sub(green, blue),
      hn::IfThenElse(hn::Eq(value, green), hn::Add(hn::Sub(blue, red), hn::ShiftLeft<1>(spread)),
                     hn::Add(hn::Sub(red, green), hn::ShiftLeft<2>(spread))));
  pixels[1] = spread;
  pixels[2] = value;
}

inline void shift_hsv(const Row& planes, size_t count, const HsvShift& shift, const Row& out) {
  const auto divide = [](ThreeWords& pixels) HWY_ATTR {
    pixels[0] = scaled_quotient(pixels[0], pixels[1], 30, 180);
    pixels[1] = scaled_quotient(pixels[1], pixels[2], 255, 0);
  };
  const auto adjust = [shift](ThreeWords& pixels) HWY_ATTR {
    pixels[0] = modulo(hn::Add(modulo(pixels[0], 180), words(shift.hue)), 180);
    pixels[1] = adjusted(pixels[1], shift.saturation_gain, shift.saturation_offset);
    pixels[2] = adjusted(pixels[2], shift.value_gain, shift.value_offset);
  };
  change_pixels(
      planes, count, out, [](ThreeWords& pixels) HWY_ATTR { to_hexagon(pixels); }, divide, adjust,
      [](ThreeWords& pixels) HWY_ATTR { from_hsv(pixels, kOpenCvHues); });
}

HWY_INLINE IntVec times_255(FloatVec share) {
  const IntVec rounded = to_ints(hn::Mul(share, floats(255)));
  const auto is_over = hn::Lt(hn::Sub(hn::Mul(share, floats(256)), to_floats(rounded)), share);
  return hn::Add(rounded, hn::BitCast(IntTag(), hn::VecFromMask(FloatTag(), is_over)));
}

inline void shift_hue(const Row& planes, size_t count, uint8_t shift) {
  const auto hue_of = [](IntVec start, IntVec distance, IntVec spread) HWY_ATTR {
    const FloatVec sectors = hn::Add(to_floats(start), hn::Div(to_floats(distance), to_floats(spread)));
    const FloatVec lap = hn::IfThenElseZero(hn::Lt(sectors, floats(0)), floats(1));
    return times_255(hn::Add(hn::Div(sectors, floats(6)), lap));
  };
  const auto saturation_of = [](IntVec spread, IntVec value)
                                 HWY_ATTR { return times_255(hn::Div(to_floats(spread), to_floats(value))); };
  const auto to_hsv = [=](ThreeWords& rgb) HWY_ATTR __attribute__((always_inline)) {
    const WordVec value = hn::Max(hn::Max(rgb[0], rgb[1]), rgb[2]);
    const WordVec least = hn::Min(hn::Min(rgb[0], rgb[1]), rgb[2]);
    const auto is_red = hn::Eq(value, rgb[0]);
    const auto is_green = hn::Eq(value, rgb[1]);
    const WordVec primary = hn::IfThenZeroElse(is_red, hn::IfThenElse(is_green, words(2), words(4)));
    const WordVec next = hn::IfThenElse(is_red, rgb[1], hn::IfThenElse(is_green, rgb[2], rgb[0]));
    const WordVec previous = hn::IfThenElse(is_red, rgb[2], hn::IfThenElse(is_green, rgb[0], rgb[1]));
    const auto rises = hn::Eq(previous, least);
    const WordVec start = hn::Add(primary, hn::IfThenElse(rises, words(1), words(-1)));
    const WordVec distance = hn::IfThenElse(rises, hn::Sub(next, value), hn::Sub(value, previous));
    const WordVec spread = hn::Sub(value, least);
    const WordVec hue = hn::Add(in_ints(hue_of, start, distance, hn::Max(spread, words(1))), words(shift));
    rgb[0] = modulo(hn::Mul(hn::And(hue, words(0xff)), words(6)), 6 * 255);
    rgb[1] = spread;
    rgb[2] = value;
  };
  const auto saturate = [=](ThreeWords& pixels) HWY_ATTR {
    pixels[1] = in_ints(saturation_of, pixels[1], hn::Max(pixels[2], words(1)));
  };
  change_pixels(planes, count, planes, to_hsv, saturate,
                [](ThreeWords& pixels) HWY_ATTR { from_hsv(pixels, kPillowHues); });
}
