// These are Kernels::look_up, blend, shift_hue and count_levels. kernels.cpp includes this once for each
// instruction set.

// Returns the entries of `kRows` rows of 16, in each half of a table. A shuffle looks in one row, and gives 0
// for the places that have their top bit set. The other high bits of a level then choose among the rows.
template <size_t kRows>
HWY_INLINE ByteVec entries_of(const uint8_t* rows, ByteVec levels, ByteVec low_places, ByteVec high_places) {
  const ByteTag d;
  if constexpr (kRows == 1) {
    return hn::Or(hn::TableLookupBytesOr0(hn::LoadDup128(d, rows), low_places),
                  hn::TableLookupBytesOr0(hn::LoadDup128(d, rows + 128), high_places));
  } else {
    return hn::IfThenElse(hn::TestBit(levels, hn::Set(d, 8 * kRows)),
                          entries_of<kRows / 2>(rows + 8 * kRows, levels, low_places, high_places),
                          entries_of<kRows / 2>(rows, levels, low_places, high_places));
  }
}

inline void look_up(const Planes& in, std::span<const Table> tables, const Planes& out) {
  const ByteTag d;
  const size_t width = in.size.width;
  for (int channel = 0; channel < in.count; ++channel) {
    alignas(16) const Table table = tables[channel];  // no store can alias a copy
    for (int y = 0; y < in.size.height; ++y) {
      const uint8_t* from = in[channel].row(y);
      uint8_t* to = out[channel].row(y);
      for (size_t x = 0; x < width; x += kBytes) {
        const ByteVec levels = hn::LoadU(d, from + x);
        const ByteVec places = hn::And(levels, hn::Set(d, 0x8f));
        hn::StoreU(entries_of<8>(table.data(), levels, places, hn::Xor(places, hn::Set(d, 0x80))), d, to + x);
      }
    }
  }
}

// Returns the byte of that number in each int.
HWY_INLINE IntVec byte_of(ByteVec values, int number) {
  const auto bits = hn::ShiftRightSame(hn::BitCast(hn::RebindToUnsigned<IntTag>(), values), 8 * number);
  return number == 3 ? hn::BitCast(IntTag(), bits) : hn::And(hn::BitCast(IntTag(), bits), ints(0xff));
}

// `mix` takes a vector of each image.
template <typename Mix>
HWY_INLINE void mix_planes(const Planes& first, const Planes& second, const Planes& out, Mix mix) {
  const ByteTag d;
  const size_t width = out.size.width;
  for (int channel = 0; channel < out.count; ++channel) {
    for (int y = 0; y < out.size.height; ++y) {
      const uint8_t* firsts = first[channel].row(y);
      const uint8_t* seconds = second[channel].row(y);
      uint8_t* mixed = out[channel].row(y);
      for (size_t x = 0; x < width; x += kBytes)
        hn::StoreU(mix(hn::LoadU(d, firsts + x), hn::LoadU(d, seconds + x)), d, mixed + x);
    }
  }
}

// Returns the share in 16.16 fixed point, if that blends any two levels as floats do. A random share nearly
// always has such a form. A round one like 0.3 has none, since it takes some differences to whole numbers.
inline std::optional<int> fixed_share(float share, float bias) {
  if (!(std::abs(share) < 100)) return std::nullopt;  // the products must fit in 16 bits
  const int below = int(std::floor(share * 65536));
  for (const int fixed : {below, below + 1}) {
    bool is_exact = true;
    for (int first = -256; is_exact && first < 256; first += kInts) {
      const IntVec differences = hn::Iota(IntTag(), first);
      const FloatVec exact = hn::Mul(floats(share), to_floats(differences));
      const FloatVec whole =
          to_floats(hn::ShiftRight<16>(hn::Add(hn::Mul(differences, ints(fixed)), ints(int(bias * 65536)))));
      // Just under a whole number, the sum with the first level might round up.
      is_exact = hn::AllTrue(FloatTag(), hn::And(hn::Ge(exact, hn::Sub(whole, floats(bias))),
                                                 hn::Lt(hn::Sub(exact, whole), floats(1 - bias - 0x1p-16F))));
    }
    if (is_exact) return fixed;
  }
  return std::nullopt;
}

inline void blend(const Planes& first, const Planes& second, float share_of_second, bool rounds,
                  const Planes& out) {
  const float bias = rounds ? 0.5F : 0;
  if (const auto fixed = fixed_share(share_of_second, bias)) {
    const hn::RebindToSigned<WordTag> d;
    const auto fraction = int16_t(*fixed);
    const auto whole = int16_t((*fixed - fraction) >> 16);
    const auto blended = [=](WordVec from, WordVec to) HWY_ATTR __attribute__((always_inline)) {
      const auto difference = hn::BitCast(d, hn::Sub(to, from));
      const auto way =
          hn::Add(hn::Mul(difference, hn::Set(d, whole)), hn::MulHigh(difference, hn::Set(d, fraction)));
      // The bias carries where the top bit of the product's low half is set.
      const WordVec low = hn::BitCast(WordTag(), hn::Mul(difference, hn::Set(d, fraction)));
      const WordVec start = hn::Add(from, hn::And(hn::ShiftRight<15>(low), words(int(rounds))));
      return hn::BitCast(WordTag(),
                         hn::Clamp(hn::Add(hn::BitCast(d, start), way), hn::Zero(d), hn::Set(d, 255)));
    };
    return mix_planes(first, second, out,
                      [=](ByteVec from, ByteVec to) HWY_ATTR __attribute__((always_inline)) {
                        const WordVec odd = hn::ShiftLeft<8>(blended(odd_bytes(from), odd_bytes(to)));
                        return hn::BitCast(ByteTag(), hn::Or(blended(even_bytes(from), even_bytes(to)), odd));
                      });
  }
  mix_planes(first, second, out, [=](ByteVec from, ByteVec to) HWY_ATTR __attribute__((always_inline)) {
    IntVec four = ints(0);
#pragma GCC unroll 4
    for (int byte = 0; byte < 4; ++byte) {
      const IntVec level = part_way(byte_of(from, byte), byte_of(to, byte), share_of_second, bias);
      four = hn::Or(four, hn::ShiftLeftSame(hn::Clamp(level, ints(0), ints(255)), 8 * byte));
    }
    return hn::BitCast(ByteTag(), four);
  });
}

// For every hue, saturation and value, Pillow's floats round as the exact fraction does:
//   level = value - round(value * saturation * dip / 255^2)
// A dip is a multiple of 3, so the divisor is really 21675. The quotient is estimated in 8.8 fixed point, and
// the remainder, which fits in 16 bits, says whether to round it up.
HWY_INLINE void from_pillows_hsv(ThreeWords& pixels) {
  constexpr int kDivisor = 255 * 255 / 3;
  constexpr int kThird = 43691;  // the inverse of 3, modulo 2^16
  const hn::RebindToSigned<WordTag> d;
  const WordVec hue = pixels[0];
  const WordVec value = pixels[2];
  const WordVec product = hn::Mul(value, pixels[1]);
  const WordVec chroma = hn::Add(product, hn::MulHigh(product, words(image::kPillowHues.extra)));
  const WordVec third = hn::Mul(product, words(kThird));
#pragma GCC unroll 3
  for (int channel = 0; channel < 3; ++channel) {
    const WordVec dip = dip_of(hue, channel, image::kPillowHues.sector);
    const WordVec quotient =
        hn::ShiftRight<8>(hn::MulHigh(chroma, hn::Mul(dip, words(image::kPillowHues.step))));
    const auto remainder = hn::BitCast(d, hn::Sub(hn::Mul(third, dip), hn::Mul(quotient, words(kDivisor))));
    const auto minus_one = hn::VecFromMask(d, hn::Gt(remainder, hn::Set(d, kDivisor / 2)));
    pixels[channel] = hn::ShiftLeft<8>(hn::Add(hn::Sub(value, quotient), hn::BitCast(WordTag(), minus_one)));
  }
}

inline void shift_hue(const Planes& in, uint8_t shift, const Planes& out) {
  for (int y = 0; y < in.size.height; ++y) {
    through_pillows_hsv(in.row(y), in.size.width, shift, out.row(y),
                        [](ThreeWords& pixels) HWY_ATTR { from_pillows_hsv(pixels); });
  }
}

// Neighbours often have the same level. Each of eight has counts of its own, so none waits for another's.
inline void count_levels(const Plane& in, Size size, uint32_t* counts) {
  constexpr int kWays = 8;
  // The gap keeps the counts of a level from sharing the low bits of their addresses.
  uint32_t ways[kWays][256 + 16] = {};
  for (int y = 0; y < size.height; ++y) {
    const uint8_t* row = in.row(y);
    int x = 0;
    for (; x + kWays <= size.width; x += kWays) {
#pragma GCC unroll 8
      for (int way = 0; way < kWays; ++way) ++ways[way][row[x + way]];
    }
    for (; x < size.width; ++x) ++ways[x % kWays][row[x]];
  }
  const hn::RebindToUnsigned<IntTag> d;
  for (size_t level = 0; level < 256; level += kInts) {
    auto sum = hn::LoadU(d, counts + level);
    for (const auto& way : ways) sum = hn::Add(sum, hn::LoadU(d, way + level));
    hn::StoreU(sum, d, counts + level);
  }
}

inline void use_color(Kernels& all) {
  all.look_up = look_up;
  all.blend = blend;
  all.shift_hue = shift_hue;
  all.count_levels = count_levels;
}
