// These kernels only move bytes. kernels.cpp includes this once for each instruction set.

using BlockTag = hn::Full128<uint8_t>;
using BlockVec = hn::Vec<BlockTag>;
inline constexpr int kBlock = 16;

inline void reverse(const uint8_t* in, size_t count, uint8_t* out) {
  const ByteTag d;
  const uint8_t* last = in + count - kBytes;
  for (size_t at = 0; at < count; at += kBytes)
    hn::StoreU(reversed_bytes(hn::LoadU(d, last - at)), d, out + at);
}

// It takes at least kInts pixels, or else reads and writes that many.
HWY_INLINE void pack_row(const Row planes, size_t count, uint8_t* rgbx) {
  const auto pack_at = [&](size_t at) HWY_ATTR __attribute__((always_inline)) {
    const IntVec red_and_fourth = hn::Or(load_as_ints(planes[0] + at), ints(int(0xff000000)));
    const IntVec pixels = hn::Or3(red_and_fourth, hn::ShiftLeft<8>(load_as_ints(planes[1] + at)),
                                  hn::ShiftLeft<16>(load_as_ints(planes[2] + at)));
    hn::StoreU(hn::BitCast(ByteTag(), pixels), ByteTag(), rgbx + 4 * at);
  };
  const size_t end = std::max(count, kInts) - kInts;
  for (size_t at = 0; at < end; at += kInts) pack_at(at);
  pack_at(end);
}

inline void pack(const Planes& in, uint8_t* rgbx) {
  const size_t width = in.size.width;
  if (width < kInts) return scalar_kernels().pack(in, rgbx);
  for (int y = 0; y < in.size.height; ++y) pack_row(in.row(y), width, rgbx + 4 * width * y);
}

// Reads kBytes pixels, and writes them to `count` planes.
HWY_INLINE void unpack_vector(const uint8_t* rgbx, const Row& planes, int count, size_t at) {
  const ByteTag d;
  // In each block of four pixels, the bytes of a channel come together as one int.
  alignas(16) static constexpr uint8_t kOrder[] = {0, 4, 8, 12, 1, 5, 9, 13, 2, 6, 10, 14, 3, 7, 11, 15};
  const auto quarter = [&](size_t number) HWY_ATTR __attribute__((always_inline)) {
    return hn::BitCast(IntTag(),
                       hn::TableLookupBytes(hn::LoadU(d, rgbx + number * kBytes), hn::LoadDup128(d, kOrder)));
  };
  const IntTag d32;
  const IntVec quarters[] = {quarter(0), quarter(1), quarter(2), quarter(3)};
  const IntVec red_blue[] = {hn::ConcatEven(d32, quarters[1], quarters[0]),
                             hn::ConcatEven(d32, quarters[3], quarters[2])};
  hn::StoreU(hn::BitCast(d, hn::ConcatEven(d32, red_blue[1], red_blue[0])), d, planes[0] + at);
  if (count == 1) return;
  const IntVec green = hn::ConcatEven(d32, hn::ConcatOdd(d32, quarters[3], quarters[2]),
                                      hn::ConcatOdd(d32, quarters[1], quarters[0]));
  hn::StoreU(hn::BitCast(d, green), d, planes[1] + at);
  hn::StoreU(hn::BitCast(d, hn::ConcatOdd(d32, red_blue[1], red_blue[0])), d, planes[2] + at);
}

inline void unpack(const uint8_t* rgbx, const Planes& out) {
  const size_t width = out.size.width;
  const uint8_t* end = rgbx + 4 * out.size.pixels();
  for (int y = 0; y < out.size.height; ++y) {
    const Row planes = out.row(y);
    for (size_t x = 0; x < width; x += kBytes) {
      const uint8_t* pixels = rgbx + 4 * (width * y + x);
      if (size_t(end - pixels) >= 4 * kBytes) {
        unpack_vector(pixels, planes, out.count, x);
      } else {
        uint8_t rest[4 * kBytes] = {};
        std::memcpy(rest, pixels, end - pixels);
        unpack_vector(rest, planes, out.count, x);
      }
    }
  }
}

// One shuffle takes what it can of a block of outputs from the block of inputs at `start`.
struct Shuffle {
  std::array<uint8_t, kBlock> places;  // 0x80 for those that it does not give
  int start;
  bool is_last;  // of its block of outputs
};

inline std::vector<Shuffle> shuffles_for(std::span<const int> columns) {
  std::vector<Shuffle> all;
  for (size_t first = 0; first < columns.size(); first += kBlock) {
    const auto block = columns.subspan(first, std::min<size_t>(kBlock, columns.size() - first));
    const int least = *std::min_element(block.begin(), block.end());
    for (size_t at = 0; at < block.size(); ++at) {
      const int place = (block[at] - least) % kBlock;
      if (at == 0 || all.back().start != block[at] - place) {
        all.push_back({{}, block[at] - place, false});
        all.back().places.fill(0x80);
      }
      all.back().places[at] = uint8_t(place);
    }
    all.back().is_last = true;
  }
  return all;
}

inline void pick(const Planes& in, std::span<const int> columns, std::span<const int> rows,
                 const Planes& out) {
  const BlockTag d;
  const std::vector<Shuffle> shuffles = shuffles_for(columns);
  for (int channel = 0; channel < out.count; ++channel) {
    for (int y = 0; y < out.size.height; ++y) {
      uint8_t* to = out[channel].row(y);
      if (y > 0 && rows[y] == rows[y - 1]) {
        std::memcpy(to, out[channel].row(y - 1), columns.size());
        continue;
      }
      const uint8_t* from = in[channel].row(rows[y]);
      BlockVec picked = hn::Zero(d);
      for (const Shuffle& shuffle : shuffles) {
        picked = hn::Or(picked, hn::TableLookupBytesOr0(hn::LoadU(d, from + shuffle.start),
                                                        hn::LoadU(d, shuffle.places.data())));
        if (!shuffle.is_last) continue;
        hn::StoreU(picked, d, to);
        picked = hn::Zero(d);
        to += kBlock;
      }
    }
  }
}

inline void transpose(const Planes& in, const Planes& out) {
  const auto [width, height] = in.size;
  const auto lines = strips::take_lines(width);
  for (int channel = 0; channel < in.count; ++channel) {
    for (int top = 0; top < height; top += kBytes) {
      strips::to_lines(in[channel], strips::strip_at(top, height), width, lines.get());
      strips::copy_lines(lines.get(), kBytes, width, out[channel].data + top, out[channel].stride);
    }
  }
}

inline void use_arrange(Kernels& all) {
  all.reverse = reverse;
  all.pack = pack;
  all.unpack = unpack;
  all.pick = pick;
  all.transpose = transpose;
}
