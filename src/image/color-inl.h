// These kernels work on each byte or pixel by itself. kernels.cpp includes this once for each instruction
// set.

inline void split(const uint8_t* rgb, size_t count, bool reversed, const Row& planes) {
  if (count < kBytes) return scalar::split(rgb, count, reversed, planes);
  const ByteTag d;
  const auto [reds, greens, blues] = planes;
  for (size_t next = 0; next < count; next += kBytes) {
    const size_t at = std::min(next, count - kBytes);  // the last vector overlaps the one before
    ByteVec red = hn::Zero(d);
    ByteVec green = red;
    ByteVec blue = red;
    hn::LoadInterleaved3(d, rgb + (reversed ? count - kBytes - at : at) * 3, red, green, blue);
    hn::StoreU(reversed ? reversed_bytes(red) : red, d, reds + at);
    hn::StoreU(reversed ? reversed_bytes(green) : green, d, greens + at);
    hn::StoreU(reversed ? reversed_bytes(blue) : blue, d, blues + at);
  }
}

inline void join(const Row& planes, size_t count, uint8_t* rgb) {
  if (count < kBytes) return scalar::join(planes, count, rgb);
  const ByteTag d;
  const auto [reds, greens, blues] = planes;
  for (size_t next = 0; next < count; next += kBytes) {
    const size_t at = std::min(next, count - kBytes);
    hn::StoreInterleaved3(hn::LoadU(d, reds + at), hn::LoadU(d, greens + at), hn::LoadU(d, blues + at), d,
                          rgb + at * 3);
  }
}

inline void to_grey(const Row& planes, size_t count, uint8_t* out) {
  const auto [reds, greens, blues] = planes;
  for (size_t at = 0; at < count; at += kInts) {
    const IntVec sum = hn::Add(hn::Add(hn::Mul(load_as_ints(reds + at), ints(19595)), ints(0x8000)),
                               hn::Add(hn::Mul(load_as_ints(greens + at), ints(38470)),
                                       hn::Mul(load_as_ints(blues + at), ints(7471))));
    store_as_bytes(hn::ShiftRight<16>(sum), out + at);
  }
}

inline void enhance(uint8_t* values, const uint8_t* base, size_t count, Enhancement by) {
  size_t at = 0;
  for (; at + kInts <= count; at += kInts)
    store_as_bytes(part_way(load_as_ints(base + at), load_as_ints(values + at), by.factor, by.bias),
                   values + at);
  scalar::enhance(values + at, base + at, count - at, by);
}

inline void smooth(const uint8_t* middle, size_t stride, size_t count, uint8_t* out) {
  const ByteTag d;
  size_t at = 0;
  for (; at + kBytes <= count; at += kBytes) {
    const ByteVec centre = hn::LoadU(d, middle + at);
    WordVec even = hn::Add(hn::ShiftLeft<2>(even_bytes(centre)), words(6));
    WordVec odd = hn::Add(hn::ShiftLeft<2>(odd_bytes(centre)), words(6));
    for (size_t tap = 0; tap < 9; ++tap) {
      const ByteVec values = hn::LoadU(d, middle + at - stride - 3 + tap / 3 * stride + tap % 3 * 3);
      even = hn::Add(even, even_bytes(values));
      odd = hn::Add(odd, odd_bytes(values));
    }
    const WordVec thirteenth = words(5042);  // exact for sums this small
    hn::StoreU(
        hn::BitCast(d, hn::Or(hn::MulHigh(even, thirteenth), hn::ShiftLeft<8>(hn::MulHigh(odd, thirteenth)))),
        d, out + at);
  }
  scalar::smooth(middle + at, stride, count - at, out + at);
}

inline void blend(uint8_t* values, const uint8_t* others, size_t count, uint16_t weight, uint16_t bias) {
  const ByteTag d;
  const auto mixed = [=](WordVec own, WordVec other) HWY_ATTR {
    return hn::Add(hn::Add(hn::Mul(own, words(weight)), hn::Mul(other, words(256 - weight))), words(bias));
  };
  size_t at = 0;
  for (; at + kBytes <= count; at += kBytes) {
    const ByteVec own = hn::LoadU(d, values + at);
    const ByteVec other = hn::LoadU(d, others + at);
    hn::StoreU(
        high_bytes_of(mixed(even_bytes(own), even_bytes(other)), mixed(odd_bytes(own), odd_bytes(other))), d,
        values + at);
  }
  scalar::blend(values + at, others + at, count - at, weight, bias);
}
