#include "image/resize.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "image/resize_scalar.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "image/resize.cpp"
#include <hwy/aligned_allocator.h>
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace onecopy::image::HWY_NAMESPACE {

const char* target_name() { return hwy::TargetName(HWY_TARGET); }

#if HWY_TARGET == HWY_SCALAR

void resize_pixels(const Image& source, const Filter& x, const Filter& y, Planes target) {
  resize_scalar(source, x, y, target);
}

#else

namespace hn = hwy::HWY_NAMESPACE;

// No vector here is longer, so rows padded to it can be worked in whole vectors.
constexpr size_t kMaxBytes = 64;
using Channels = std::array<uint8_t*, 3>;

void split_channels(const uint8_t* rgb, size_t width, const Channels& planes) {
  const hn::CappedTag<uint8_t, kMaxBytes> d;
  const auto [reds, greens, blues] = planes;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= width; at += hn::Lanes(d)) {
    auto red = hn::Zero(d);
    auto green = red;
    auto blue = red;
    hn::LoadInterleaved3(d, rgb + at * 3, red, green, blue);
    hn::StoreU(red, d, reds + at);
    hn::StoreU(green, d, greens + at);
    hn::StoreU(blue, d, blues + at);
  }
  for (; at < width; ++at) {
    for (size_t plane = 0; plane < 3; ++plane) planes[plane][at] = rgb[at * 3 + plane];
  }
}

// The pass along a row, on groups of up to kLanes outputs whose first sources lie within 16 bytes.
// One shuffle puts each output's source in the high byte of its lane, and one multiplication
// weighs it. The next tap is the same shuffle, one byte further on.
//   sources   a b c d e ...
//   tap 0     a0 a0 b0 c0 c0 ...
//   tap 1     b0 b0 c0 d0 d0 ...
template <size_t kLanes>
class RowFilter {
 public:
  explicit RowFilter(const Filter& x) : taps_(x.taps) {
    const size_t lanes = hn::Lanes(Words());
    const std::vector<uint16_t> weights = x.fixed_weights();
    for (size_t start = 0; start < x.first.size(); start += lanes) {
      const size_t count = std::min(lanes, x.first.size() - start);
      offsets_.push_back(*std::min_element(&x.first[start], x.first.data() + start + count));
      tables_.resize(tables_.size() + (taps_ + 1) * lanes);
      uint16_t* table = &tables_[tables_.size() - (taps_ + 1) * lanes];
      for (size_t lane = 0; lane < count; ++lane) {
        table[lane] = uint16_t((x.first[start + lane] - offsets_.back()) << 8 | 0x80);
        for (size_t k = 0; k < taps_; ++k)
          table[(k + 1) * lanes + lane] = weights[(start + lane) * taps_ + k];
      }
    }
  }

  // Writes three rows of 8.8 fixed point, `stride` apart.
  void apply(const Channels& planes, uint16_t* out, size_t stride) const {
    if (taps_ == 2) {
      apply_taps(std::integral_constant<size_t, 2>(), planes, out, stride);
    } else {
      apply_taps(taps_, planes, out, stride);
    }
  }

 private:
  using Words = hn::CappedTag<uint16_t, kLanes>;

  template <typename Taps>
  HWY_INLINE void apply_taps(Taps taps, const Channels& planes, uint16_t* out, size_t stride) const {
    const Words d;
    const hn::Repartition<uint8_t, Words> d8;
    const size_t lanes = hn::Lanes(d);
    const uint16_t* table = tables_.data();
    const Channels sources = planes;  // a copy, which no store can alias
    for (const int offset : offsets_) {
      const auto shuffle = hn::BitCast(d8, hn::LoadU(d, table));
#pragma GCC unroll 3
      for (size_t plane = 0; plane < 3; ++plane) {
        auto sum = hn::Zero(d);
        for (size_t k = 0; k < taps; ++k) {
          const auto pixels =
              hn::TableLookupBytesOr0(hn::LoadDup128(d8, sources[plane] + offset + k), shuffle);
          sum = hn::Add(sum, hn::MulHigh(hn::BitCast(d, pixels), hn::LoadU(d, table + (k + 1) * lanes)));
        }
        hn::Store(sum, d, out + plane * stride);
      }
      table += (taps + 1) * lanes;
      out += lanes;
    }
  }

  size_t taps_;
  std::vector<int> offsets_;
  std::vector<uint16_t> tables_;  // for each group, its shuffle and then each tap's weights
};

// The pass down the columns. Writes `width` rounded up to whole vectors.
template <typename Taps>
HWY_INLINE void blend_rows(Taps taps, std::array<const uint16_t*, 16> rows, std::array<uint16_t, 16> weights,
                           uint16_t bias, size_t width, uint8_t* out) {
  const hn::CappedTag<uint16_t, kMaxBytes / 2> d;
  const hn::Repartition<uint8_t, decltype(d)> d8;
  const size_t lanes = hn::Lanes(d);
  for (size_t at = 0; at < width; at += 2 * lanes) {
    auto low = hn::Set(d, bias);
    auto high = low;
    for (size_t k = 0; k < taps; ++k) {
      const auto weight = hn::Set(d, weights[k]);
      low = hn::Add(low, hn::MulHigh(hn::Load(d, rows[k] + at), weight));
      high = hn::Add(high, hn::MulHigh(hn::Load(d, rows[k] + at + lanes), weight));
    }
    hn::StoreU(hn::ConcatOdd(d8, hn::BitCast(d8, high), hn::BitCast(d8, low)), d8, out + at);
  }
}

template <size_t kLanes>
void resize_fixed(const Image& source, const Filter& x, const Filter& y, Planes target) {
  const RowFilter<kLanes> across(x);
  const std::vector<uint16_t> y_weights = y.fixed_weights();
  const size_t stride = hwy::RoundUpTo(x.size(), kMaxBytes);
  const size_t source_stride = source.size().width + kMaxBytes;
  std::vector<uint8_t> split(3 * source_stride);
  const Channels planes = {split.data(), &split[source_stride], &split[2 * source_stride]};
  // Only the last y.taps filtered rows are kept, so they never leave the cache.
  const auto ring = hwy::AllocateAligned<uint16_t>(3 * stride * y.taps);
  std::fill_n(ring.get(), 3 * stride * y.taps, 0);
  const auto filtered = [&](int row) { return ring.get() + 3 * stride * (row % y.taps); };
  std::vector<uint8_t> spare(stride);

  int next_row = 0;
  for (int row = 0; row < y.size(); ++row) {
    for (; next_row < std::min(y.first[row] + y.taps, source.size().height); ++next_row) {
      split_channels(source.row(next_row), source.size().width, planes);
      across.apply(planes, filtered(next_row), stride);
    }
    std::array<const uint16_t*, 16> rows{};
    std::array<uint16_t, 16> weights{};
    for (int k = 0; k < y.taps; ++k) {
      rows[k] = filtered(y.first[row] + k);
      weights[k] = y_weights[row * y.taps + k];
    }
    // Whole vectors may run on into rows that are written later, but not out of the plane.
    const bool has_room = size_t(target.size.height - row) * target.size.width >= stride;
    for (int plane = 0; plane < 3; ++plane) {
      uint8_t* out = has_room ? target.row(plane, row) : spare.data();
      if (y.taps == 2) {
        blend_rows(std::integral_constant<size_t, 2>(), rows, weights, rounding_bias(x, y), x.size(), out);
      } else {
        blend_rows(size_t(y.taps), rows, weights, rounding_bias(x, y), x.size(), out);
      }
      if (!has_room) std::memcpy(target.row(plane, row), out, x.size());
      for (int k = 0; k < y.taps; ++k) rows[k] += stride;
    }
  }
}

void add_weighted(const uint8_t* pixels, size_t count, float weight, float* sums) {
  const hn::CappedTag<float, kMaxBytes / 4> d;
  const hn::RebindToSigned<decltype(d)> d32;
  const hn::Rebind<uint8_t, decltype(d)> d8;
  size_t at = 0;
  for (; at + hn::Lanes(d) <= count; at += hn::Lanes(d)) {
    const auto values = hn::ConvertTo(d, hn::PromoteTo(d32, hn::LoadU(d8, pixels + at)));
    hn::StoreU(hn::Add(hn::LoadU(d, sums + at), hn::Mul(values, hn::Set(d, weight))), d, sums + at);
  }
  for (; at < count; ++at) sums[at] += float(pixels[at]) * weight;
}

void resize_float(const Image& source, const Filter& x, const Filter& y, Planes target) {
  const hn::FixedTag<float, 4> d;  // one pixel, and a lane that the next one overwrites
  const hn::RebindToSigned<decltype(d)> d32;
  const hn::Rebind<uint8_t, decltype(d)> d8;
  const size_t count = size_t(source.size().width) * 3;
  std::vector<float> down(count + size_t(x.taps) * 3 + 1);
  std::vector<uint8_t> rgb(size_t(x.size()) * 3 + 1);
  for (int row = 0; row < y.size(); ++row) {
    std::ranges::fill(down, 0.0F);
    for (int k = 0; k < std::min(y.taps, source.size().height - y.first[row]); ++k) {
      add_weighted(source.row(y.first[row] + k), count, y.weights[row * y.taps + k], down.data());
    }
    const float* weight = x.weights.data();
    for (size_t column = 0; column < x.first.size(); ++column) {
      const float* pixel = &down[size_t(x.first[column]) * 3];
      auto sum = hn::Set(d, 0.5F);
      for (int k = 0; k < x.taps; ++k, pixel += 3) {
        sum = hn::Add(sum, hn::Mul(hn::LoadU(d, pixel), hn::Set(d, *weight++)));
      }
      hn::StoreU(hn::DemoteTo(d8, hn::ConvertTo(d32, sum)), d8, &rgb[column * 3]);
    }
    split_channels(rgb.data(), x.size(), {target.row(0, row), target.row(1, row), target.row(2, row)});
  }
}

void resize_pixels(const Image& source, const Filter& x, const Filter& y, Planes target) {
  if (!suits_fixed_point(x, y)) {
    resize_float(source, x, y, target);
  } else if (x.spread(16) < 16) {
    resize_fixed<16>(source, x, y, target);
  } else {
    resize_fixed<8>(source, x, y, target);
  }
}

#endif

}  // namespace onecopy::image::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace onecopy::image {

HWY_EXPORT(resize_pixels);
HWY_EXPORT(target_name);

const char* simd_level() { return HWY_DYNAMIC_DISPATCH(target_name)(); }

void resize_into(const Image& source, Size size, bool flip, Planes target) {
  const Filter x(source.size().width, size.width, flip);
  const Filter y(source.size().height, size.height, false);
  HWY_DYNAMIC_DISPATCH(resize_pixels)(source, x, y, target);
  const size_t margin = target.size.width - size.width;
  for (int plane = 0; plane < 3; ++plane) {
    for (int row = 0; margin != 0 && row < size.height; ++row) {
      std::memset(target.row(plane, row) + size.width, 0, margin);
    }
    std::memset(target.row(plane, size.height), 0,
                size_t(target.size.height - size.height) * target.size.width);
  }
}

}  // namespace onecopy::image
#endif
