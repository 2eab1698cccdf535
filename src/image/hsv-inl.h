// These are Kernels::shift_hsv and shift_hue. kernels.cpp includes this once for each instruction set. The
// scalar kernels have the same steps, and are the ones to read. All but the divisions is done in 16 bits.

// Converts from hue, saturation and value to red, green and blue, which it leaves in the high bytes.
HWY_INLINE void from_hsv(ThreeWords& pixels, const HueScale& scale) {
  const WordVec hue = pixels[0];
  const WordVec product = hn::Mul(pixels[2], pixels[1]);
  const WordVec chroma = hn::Add(product, hn::MulHigh(product, words(scale.extra)));
  const WordVec top = hn::Add(hn::ShiftLeft<8>(pixels[2]), words(scale.bias));
#pragma GCC unroll 3
  for (int channel = 0; channel < 3; ++channel) {
    const WordVec dip = dip_of(hue, channel, scale.sector);
    pixels[channel] = hn::Sub(top, hn::MulHigh(chroma, hn::Mul(dip, words(scale.step))));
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

inline void shift_hue(const Row& planes, size_t count, uint8_t shift) {
  through_pillows_hsv(planes, count, shift, planes,
                      [](ThreeWords& pixels) HWY_ATTR { from_hsv(pixels, kPillowHues); });
}
