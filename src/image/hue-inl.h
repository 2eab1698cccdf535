// These are the steps that all changes in HSV have in common. A kernels.cpp includes this once for each
// instruction set, after vectors-inl.h.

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

// Returns by how much of the chroma a channel falls short of the value, from 0 to `sector`.
HWY_INLINE WordVec dip_of(WordVec hue, int channel, int sector) {
  const WordVec turn = modulo(hn::Add(hue, words((5 - 2 * channel) * sector)), 6 * sector);
  return hn::Min(hn::Min(turn, hn::SaturatedSub(words(4 * sector), turn)), words(sector));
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

HWY_INLINE IntVec times_255(FloatVec share) {
  const IntVec rounded = to_ints(hn::Mul(share, floats(255)));
  const auto is_over = hn::Lt(hn::Sub(hn::Mul(share, floats(256)), to_floats(rounded)), share);
  return hn::Add(rounded, hn::BitCast(IntTag(), hn::VecFromMask(FloatTag(), is_over)));
}

// Goes to Pillow's very HSV, and adds to the hue. `to_rgb` is the last stage, and gets six times that hue.
template <typename Stage>
HWY_INLINE void through_pillows_hsv(const Row& planes, size_t count, uint8_t shift, const Row& out,
                                    Stage to_rgb) {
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
  change_pixels(planes, count, out, to_hsv, saturate, to_rgb);
}
