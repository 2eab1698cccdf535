// These are Kernels::warp_bilinear and warp_bicubic. kernels.cpp includes this once for each instruction set.
//
// A row is worked in chunks, each in three loops: find the places, fetch the taps, and weigh them. Plain
// loads do the fetching, since gather instructions are slower on most processors.

inline constexpr size_t kChunk = 128;

struct Places {
  alignas(kMaxVectorBytes) int32_t offsets[kChunk];  // in bytes
  alignas(kMaxVectorBytes) float fractions[2][kChunk];
};

HWY_INLINE void find_places(const WarpRow row, size_t first, size_t count, Places& places) {
  FloatVec outputs = hn::Iota(FloatTag(), float(first));
  for (size_t at = 0; at < count; at += kInts, outputs = hn::Add(outputs, floats(kInts))) {
    const auto along = [&](size_t axis) HWY_ATTR {
      return hn::Add(floats(row.start[axis]), hn::Mul(floats(row.step[axis]), outputs));
    };
    const auto pixel = [&](size_t axis, int length) HWY_ATTR {
      FloatVec place = row.is_projective ? hn::Div(along(axis), along(2)) : along(axis);
      place = hn::Min(hn::IfThenElse(hn::Gt(place, floats(1)), place, floats(1)), floats(float(length - 3)));
      const IntVec whole = to_ints(place);
      hn::Store(hn::Sub(place, to_floats(whole)), FloatTag(), places.fractions[axis] + at);
      return whole;
    };
    hn::Store(hn::Add(hn::Mul(pixel(0, row.source_size[0]), ints(3)),
                      hn::Mul(pixel(1, row.source_size[1]), ints(int(row.stride)))),
              IntTag(), places.offsets + at);
  }
}

// `work` makes a number of pixels, which is whole vectors, and writes the wanted ones.
template <typename Work>
HWY_INLINE void warp_in_chunks(const WarpRow& row, size_t count, uint8_t* out, Work work) {
  Places places;
  for (size_t first = 0; first < count; first += kChunk) {
    const size_t wanted = std::min(kChunk, count - first);
    const size_t whole = hwy::RoundUpTo(wanted, kBytes);
    find_places(row, first, whole, places);
    work(places, whole, wanted, out + first * 3);
  }
}

// Puts a fraction into both words of its lane.
HWY_INLINE WordVec fraction_words(const float* fractions) {
  const IntVec fixed = to_ints(hn::Mul(hn::Load(FloatTag(), fractions), floats(65536)));
  return hn::BitCast(WordTag(), hn::Or(fixed, hn::ShiftLeft<16>(fixed)));
}

// One load of 8 bytes holds a row's two taps:  r g b r' | g' b' . .
// Of a pixel's two words, one multiplication weighs red and blue, and another green.
HWY_INLINE void add_taps(const uint64_t* pairs, WordVec left_weight, WordVec right_weight, WordVec& red_blue,
                         WordVec& green) {
  const hn::RebindToUnsigned<IntTag> d;
  const hn::Repartition<uint64_t, IntTag> d64;
  const auto low = hn::BitCast(d, hn::Load(d64, pairs));
  const auto high = hn::BitCast(d, hn::Load(d64, pairs + kInts / 2));
  const auto first = hn::ConcatEven(d, high, low);
  const auto second = hn::Or(hn::ShiftRight<24>(first), hn::ShiftLeft<8>(hn::ConcatOdd(d, high, low)));
  const WordVec left = hn::BitCast(WordTag(), first);
  const WordVec right = hn::BitCast(WordTag(), second);
  red_blue = hn::Add(red_blue, hn::Add(hn::MulHigh(hn::ShiftLeft<8>(left), left_weight),
                                       hn::MulHigh(hn::ShiftLeft<8>(right), right_weight)));
  green = hn::Add(green, hn::Add(hn::MulHigh(hn::And(left, words(0xff00)), left_weight),
                                 hn::MulHigh(hn::And(right, words(0xff00)), right_weight)));
}

// Each store has 12 bytes that count, and 4 that the next one overwrites.
HWY_INLINE void without_fourth_bytes(const uint8_t* pixels, size_t count, uint8_t* rgb) {
  const hn::Full128<uint8_t> d;
  alignas(16) static constexpr uint8_t kKept[16] = {0, 1, 2, 4, 5, 6, 8, 9, 10, 12, 13, 14, 0, 0, 0, 0};
  size_t at = 0;
  for (; at + 6 <= count; at += 4)
    hn::StoreU(hn::TableLookupBytes(hn::Load(d, pixels + at * 4), hn::Load(d, kKept)), d, rgb + at * 3);
  for (; at < count; ++at) std::memcpy(rgb + at * 3, pixels + at * 4, 3);
}

inline void warp_bilinear(const WarpRow& row, size_t count, uint8_t* out) {
  const uint8_t* top = row.source;
  const uint8_t* bottom = top + row.stride;
  const uint16_t bias = warp_bias(row);
  warp_in_chunks(row, count, out,
                 [=](const Places& places, size_t pixels, size_t wanted, uint8_t* rgb) HWY_ATTR {
                   alignas(kMaxVectorBytes) uint64_t pairs[2][kChunk];
                   alignas(kMaxVectorBytes) uint8_t mixed[kChunk * 4];
#pragma GCC unroll 4
                   for (size_t at = 0; at < pixels; ++at) {
                     pairs[0][at] = load<uint64_t>(top + places.offsets[at]);
                     pairs[1][at] = load<uint64_t>(bottom + places.offsets[at]);
                   }
                   const ByteTag d;
                   for (size_t at = 0; at < pixels; at += kInts) {
                     const WordVec right = fraction_words(places.fractions[0] + at);
                     const WordVec below = fraction_words(places.fractions[1] + at);
                     const WordVec both = hn::MulHigh(right, below);
                     const WordVec only_below = hn::Sub(below, both);
                     WordVec red_blue = words(bias);
                     WordVec green = red_blue;
                     add_taps(pairs[0] + at, hn::SaturatedSub(hn::Not(right), only_below),
                              hn::Sub(right, both), red_blue, green);
                     add_taps(pairs[1] + at, only_below, both, red_blue, green);
                     hn::Store(high_bytes_of(red_blue, green), d, mixed + at * 4);
                   }
                   without_fourth_bytes(mixed, wanted, rgb);
                 });
}

HWY_INLINE void cubic_weights(const float* fractions, float a, FloatVec (&weights)[4]) {
  const FloatVec t = hn::Load(FloatTag(), fractions);
  const FloatVec u = hn::Sub(floats(1), t);
  weights[0] = hn::Mul(hn::Mul(hn::Mul(floats(a), t), u), u);
  weights[3] = hn::Mul(hn::Mul(hn::Mul(floats(a), u), t), t);
  weights[1] = hn::Add(hn::Mul(hn::Mul(hn::Sub(hn::Mul(floats(a + 2), t), floats(a + 3)), t), t), floats(1));
  weights[2] = hn::Sub(hn::Sub(hn::Sub(floats(1), weights[0]), weights[1]), weights[3]);
}

inline void warp_bicubic(const WarpRow& row, size_t count, uint8_t* out) {
  warp_in_chunks(
      row, count, out, [row](const Places& places, size_t pixels, size_t wanted, uint8_t* rgb) HWY_ATTR {
        alignas(kMaxVectorBytes) uint8_t planes[3][kChunk];
        // The 4 taps of a row are 12 bytes, which are fetched as 3 ints.
        alignas(kMaxVectorBytes) int32_t taps[4][3][kChunk];
        for (size_t j = 0; j < 4; ++j) {
          for (size_t at = 0; at < pixels; ++at) {
            const uint8_t* left = row.source + j * row.stride + (places.offsets[at] - row.stride - 3);
            for (size_t third = 0; third < 3; ++third) taps[j][third][at] = load<int32_t>(left + third * 4);
          }
        }
        for (size_t at = 0; at < pixels; at += kInts) {
          FloatVec across[4];
          FloatVec down[4];
          cubic_weights(places.fractions[0] + at, row.cubic_a, across);
          cubic_weights(places.fractions[1] + at, row.cubic_a, down);
#pragma GCC unroll 3
          for (size_t channel = 0; channel < 3; ++channel) {
            FloatVec sum = floats(cubic_bias(row));
            for (size_t j = 0; j < 4; ++j) {
              FloatVec line = floats(0);
#pragma GCC unroll 4
              for (size_t k = 0; k < 4; ++k) {
                const size_t byte = 3 * k + channel;
                const IntVec four = hn::Load(IntTag(), taps[j][byte / 4] + at);
                const IntVec level = hn::And(hn::ShiftRightSame(four, int(byte % 4 * 8)), ints(0xff));
                line = hn::Add(line, hn::Mul(to_floats(level), across[k]));
              }
              sum = hn::Add(sum, hn::Mul(line, down[j]));
            }
            store_as_bytes(to_ints(sum), planes[channel] + at);
          }
        }
        join({planes[0], planes[1], planes[2]}, wanted, rgb);
      });
}
