// A resize keeps 8 fractional bits between its two passes. Enlarging goes along the rows first, with byte
// shuffles. Shrinking goes down the columns first, so that no scale needs a shuffle.

#include "image/resize.h"

#include <algorithm>
#include <vector>

#include "image/kernels.h"

// clang-format off: the first says which targets Highway has.
#include "os/simd_targets.h"
#include <hwy/targets.h>
// clang-format on

namespace onecopy::image {
namespace {

// This is for more taps than fixed point can take. Nearly all the work is the first loop, which compilers
// vectorise.
void shrink_in_floats(const View& source, const Filter& x, const Filter& y, RowWriter& writer) {
  std::vector<float> down(source.row_bytes());
  for (int row = 0; row < y.size(); ++row) {
    std::ranges::fill(down, 0.0F);
    for (int k = 0; k < y.counts[row]; ++k) {
      const float weight = y.weights[size_t(row) * y.taps + k];
      std::transform(down.begin(), down.end(), source.row(y.first[row] + k), down.begin(),
                     [weight](float sum, uint8_t value) { return pixel::with_tap(sum, value, weight); });
    }
    const Row out = writer.place(row);
    for (int column = 0; column < x.size(); ++column) {
      for (int channel = 0; channel < source.channels; ++channel) {
        writer.at(out, column, channel) = pixel::float_level(
            x.counts[column], &x.weights[size_t(column) * x.taps],
            [&](int k) { return down[(x.first[column] + k) * source.channels + channel]; });
      }
    }
    writer.write(row, out);
  }
}

// Lays out the rows from `top` on for Kernels::cubic_across. Those past the last row repeat it.
void to_strip(const View& source, int top, uint8_t* strip) {
  const int last = source.size.width - 1;
  for (int i = 0; i < kCubicStrip; ++i) {
    const uint8_t* row = source.row(std::min(top + i, source.size.height - 1));
    const auto place = [&](int x) { return strip + (size_t(x) * kCubicStrip + i) * 4; };
    if (source.channels == 1) {
      for (int x = 0; x <= last; ++x) *place(x) = row[x];
      continue;
    }
    for (int x = 0; x < last; ++x) std::memcpy(place(x), row + size_t(x) * 3, 4);
    std::memcpy(place(last), row + size_t(last) * 3, 3);
  }
}

// It goes along the rows first, as in Pillow. Only the rows that the next output needs are kept.
void resize_cubic(const View& source, const Filter& x, const Filter& y, RowWriter& writer) {
  const size_t width = size_t(x.size()) * 3;
  const size_t stride = in_whole_vectors(width + 1);
  const size_t ring_rows = (size_t(y.taps) / kCubicStrip + 3) * kCubicStrip;
  std::vector<float> ring(ring_rows * stride);
  std::vector<uint8_t> strip(size_t(source.size.width) * kCubicStrip * 4);
  std::vector<uint8_t> levels(stride);
  std::vector<const float*> taps(y.taps);
  std::vector<int> strip_in_slot(ring_rows / kCubicStrip, -1);
  const auto filtered = [&](int row) {
    const int number = row / kCubicStrip;
    const size_t slot = number % strip_in_slot.size();
    float* first = &ring[slot * kCubicStrip * stride];
    if (std::exchange(strip_in_slot[slot], number) != number) {
      to_strip(source, number * kCubicStrip, strip.data());
      kernels().cubic_across(strip.data(), x, first, stride);
    }
    return first + row % kCubicStrip * stride;
  };
  for (int row = 0; row < y.size(); ++row) {
    for (int k = 0; k < y.counts[row]; ++k) taps[k] = filtered(y.first[row] + k);
    kernels().cubic_down({taps.data(), size_t(y.counts[row])}, &y.weights[size_t(row) * y.taps], width,
                         levels.data());
    if (source.channels == 3) {
      writer.write_pixels(row, levels.data(), false);
      continue;
    }
    const Row out = writer.place(row);
    for (int column = 0; column < x.size(); ++column) writer.at(out, column, 0) = levels[column * 3];
    writer.write(row, out);
  }
}

}  // namespace

ResizeMethod resize_method(const Filter& x, const Filter& y) {
  if (x.is_cubic) return ResizeMethod::kCubic;
  if (!x.shrinks && !y.shrinks) return ResizeMethod::kEnlarge;
  return std::max(x.taps, y.taps) <= kMaxFixedTaps ? ResizeMethod::kShrink : ResizeMethod::kShrinkInFloats;
}

void resize(const RowSource& source, const Filter& x, const Filter& y, const Target& target) {
  RowWriter writer(target);
  switch (resize_method(x, y)) {
    case ResizeMethod::kCubic:
      resize_cubic(source.whole(), x, y, writer);
      break;
    case ResizeMethod::kEnlarge:
      kernels().enlarge(source, x, y, writer);
      break;
    case ResizeMethod::kShrink:
      kernels().shrink(source, x, y, writer);
      break;
    case ResizeMethod::kShrinkInFloats:
      shrink_in_floats(source.whole(), x, y, writer);
  }
  writer.finish();
}

void place(const View& source, bool flips, const Target& target) {
  RowWriter writer(target);
  for (int y = 0; y < source.size.height; ++y) writer.write_pixels(y, source.row(y), flips);
  writer.finish();
}

const char* simd_level() { return kernels().name; }

bool use_simd_level(size_t rank) {
  static const auto targets = hwy::SupportedAndGeneratedTargets();
  if (rank < targets.size()) hwy::SetSupportedTargetsForTest(targets[rank]);
  return rank < targets.size();
}

}  // namespace onecopy::image
