// Kernels::shift_hsv and shift_hue. kernels.cpp includes this once for each instruction set. The scalar
// kernels have the same steps, and are the ones to read. All but the divisions is done in 16 bits.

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

// For values under twice the period. A smaller one wraps round when the period is taken off.
HWY_INLINE WordVec modulo(WordVec values, int period) {
  return hn::Min(values, hn::Sub(values, words(period)));
}

// Leaves each channel in the high bytes.
HWY_INLINE void from_hsv(WordVec hue, WordVec saturation, WordVec value, const HueScale& scale,
                         ThreeWords& rgb) {
  const WordVec product = hn::Mul(value, saturation);
  const WordVec chroma = hn::Add(product, hn::MulHigh(product, words(scale.extra)));
  const WordVec top = hn::Add(hn::ShiftLeft<8>(value), words(scale.bias));
#pragma GCC unroll 3
  for (int channel = 0; channel < 3; ++channel) {
    const WordVec turn = modulo(hn::Add(hue, words((5 - 2 * channel) * scale.sector)), 6 * scale.sector);
    const WordVec dip =
        hn::Min(hn::Min(turn, hn::SaturatedSub(words(4 * scale.sector), turn)), words(scale.sector));
    rgb[channel] = hn::Sub(top, hn::MulHigh(chroma, hn::Mul(dip, words(scale.step))));
  }
}

// `change` takes red, green and blue in the low bytes of words, and leaves them in the high bytes.
template <typename Change>
HWY_INLINE void change_pixels(Row planes, size_t count, Row out, Change change) {
  const ByteTag d;
  ByteVec before[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  ByteVec after[] = {hn::Zero(d), hn::Zero(d), hn::Zero(d)};
  for (size_t at = 0; at < count; at += kBytes) {
    const ByteVec red = hn::LoadU(d, planes[0] + at);
    const ByteVec green = hn::LoadU(d, planes[1] + at);
    const ByteVec blue = hn::LoadU(d, planes[2] + at);
    // Much of a mosaic is fill, where a vector equals the one before it.
    const ByteVec changes =
        hn::Or3(hn::Xor(red, before[0]), hn::Xor(green, before[1]), hn::Xor(blue, before[2]));
    if (at == 0 || !hn::AllTrue(d, hn::Eq(changes, hn::Zero(d)))) {
      before[0] = red, before[1] = green, before[2] = blue;
      ThreeWords even = {even_bytes(red), even_bytes(green), even_bytes(blue)};
      ThreeWords odd = {odd_bytes(red), odd_bytes(green), odd_bytes(blue)};
      change(even);
      change(odd);
#pragma GCC unroll 3
      for (size_t channel = 0; channel < 3; ++channel)
        after[channel] = high_bytes_of(even[channel], odd[channel]);
    }
#pragma GCC unroll 3
    for (size_t channel = 0; channel < 3; ++channel) hn::StoreU(after[channel], d, out[channel] + at);
  }
}

// Plus `added`, which must make it positive. Adding 2^23 to a float rounds it, and leaves the whole number in
// its low 23 bits. The bits above reach the product only from bit 24 on, which is cut off.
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

inline void shift_hsv(const Row& planes, size_t count, const HsvShift& shift, const Row& out) {
  change_pixels(planes, count, out, [shift](ThreeWords& rgb) HWY_ATTR __attribute__((always_inline)) {
    const WordVec red = rgb[0];
    const WordVec green = rgb[1];
    const WordVec blue = rgb[2];
    const WordVec value = hn::Max(hn::Max(red, green), blue);
    const WordVec spread = hn::Sub(value, hn::Min(hn::Min(red, green), blue));
    const WordVec lean = hn::IfThenElse(
        hn::Eq(value, red), hn::Sub(green, blue),
        hn::IfThenElse(hn::Eq(value, green), hn::Add(hn::Sub(blue, red), hn::ShiftLeft<1>(spread)),
                       hn::Add(hn::Sub(red, green), hn::ShiftLeft<2>(spread))));
    const WordVec hue = modulo(scaled_quotient(lean, spread, 30, 180), 180);
    from_hsv(modulo(hn::Add(hue, words(shift.hue)), 180),
             adjusted(scaled_quotient(spread, value, 255, 0), shift.saturation_gain, shift.saturation_offset),
             adjusted(value, shift.value_gain, shift.value_offset), kOpenCvHues, rgb);
  });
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
  change_pixels(planes, count, planes, [=](ThreeWords& rgb) HWY_ATTR __attribute__((always_inline)) {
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
    from_hsv(modulo(hn::Mul(hn::And(hue, words(0xff)), words(6)), 6 * 255),
             in_ints(saturation_of, spread, hn::Max(value, words(1))), value, kPillowHues, rgb);
  });
}
