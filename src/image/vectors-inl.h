// These are the vectors that the pixel kernels work on. A kernels.cpp includes this once for each instruction
// set.

using ByteTag = hn::CappedTag<uint8_t, kMaxVectorBytes>;
using WordTag = hn::Repartition<uint16_t, ByteTag>;
using IntTag = hn::Repartition<int32_t, ByteTag>;
using FloatTag = hn::Repartition<float, ByteTag>;
using ByteVec = hn::Vec<ByteTag>;
using WordVec = hn::Vec<WordTag>;
using IntVec = hn::Vec<IntTag>;
using FloatVec = hn::Vec<FloatTag>;

inline constexpr size_t kBytes = hn::MaxLanes(ByteTag());
inline constexpr size_t kInts = hn::MaxLanes(IntTag());

HWY_INLINE WordVec words(int value) { return hn::Set(WordTag(), uint16_t(value)); }
HWY_INLINE IntVec ints(int value) { return hn::Set(IntTag(), value); }
HWY_INLINE FloatVec floats(float value) { return hn::Set(FloatTag(), value); }
HWY_INLINE FloatVec to_floats(IntVec values) { return hn::ConvertTo(FloatTag(), values); }
HWY_INLINE IntVec to_ints(FloatVec values) { return hn::ConvertTo(IntTag(), values); }

// Bytes widen to words as the even ones and the odd ones, since that crosses no lanes.
HWY_INLINE WordVec even_bytes(ByteVec bytes) { return hn::And(hn::BitCast(WordTag(), bytes), words(0xff)); }
HWY_INLINE WordVec odd_bytes(ByteVec bytes) { return hn::ShiftRight<8>(hn::BitCast(WordTag(), bytes)); }
HWY_INLINE ByteVec high_bytes_of(WordVec even, WordVec odd) {
  return hn::BitCast(ByteTag(), hn::Or(hn::ShiftRight<8>(even), hn::And(odd, words(0xff00))));
}

HWY_INLINE IntVec load_as_ints(const uint8_t* values) {
  return hn::PromoteTo(IntTag(), hn::LoadU(hn::Rebind<uint8_t, IntTag>(), values));
}
// Clips to 0 to 255.
HWY_INLINE void store_as_bytes(IntVec values, uint8_t* out) {
  const hn::Rebind<uint8_t, IntTag> d;
  hn::StoreU(hn::DemoteTo(d, values), d, out);
}

HWY_INLINE ByteVec reversed_bytes(ByteVec bytes) {
  alignas(16) static constexpr uint8_t kOrder[] = {15, 14, 13, 12, 11, 10, 9, 8, 7, 6, 5, 4, 3, 2, 1, 0};
  return hn::ReverseBlocks(ByteTag(), hn::TableLookupBytes(bytes, hn::LoadDup128(ByteTag(), kOrder)));
}

// This is Pillow's blend, before it is clipped.
HWY_INLINE IntVec part_way(IntVec from, IntVec to, float share, float bias) {
  const FloatVec level = hn::Add(to_floats(from), hn::Mul(floats(share), to_floats(hn::Sub(to, from))));
  return to_ints(hn::Add(level, floats(bias)));
}
