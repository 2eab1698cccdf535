// These are the kernels as plain loops over pixel.h.
#include <cstring>

#include "image/scalar.h"

namespace onecopy::image {
namespace {

template <bool kRowsFirst>
void resize_plainly(const RowSource& rows, const Filter& x, const Filter& y, RowWriter& writer) {
  const View source = rows.whole();
  for (int row = 0; row < y.size(); ++row) {
    const Row out = writer.place(row);
    const uint16_t* down = &y.fixed_weights[size_t(row) * y.taps];
    for (int column = 0; column < x.size(); ++column) {
      const uint16_t* across = &x.fixed_weights[size_t(column) * x.taps];
      for (int channel = 0; channel < source.channels; ++channel) {
        const auto level = [&](int i, int j) {
          return source.row(y.first[row] + j)[(x.first[column] + i) * source.channels + channel];
        };
        writer.at(out, column, channel) =
            kRowsFirst ? pixel::linear_level(x.counts[column], across, y.counts[row], down,
                                             rounding_bias(x, y), level)
                       : pixel::linear_level(y.counts[row], down, x.counts[column], across,
                                             rounding_bias(x, y), [&](int j, int i) { return level(i, j); });
      }
    }
    writer.write(row, out);
  }
}

void convert(const Row& levels, size_t count, const Format& format,
             const std::optional<Distortion>& distortion, const Row& out) {
  const auto depth = size_t(format.depth);
  for (size_t x = 0; x < count; ++x) {
    const pixel::Numbers numbers = pixel::converted({levels[0][x], levels[1][x], levels[2][x]}, format,
                                                    distortion ? &*distortion : nullptr);
    for (size_t channel = 0; channel < 3; ++channel) {
      uint8_t* number = format.channels_last ? out[0] + (x * 3 + channel) * depth : out[channel] + x * depth;
      std::memcpy(number, &numbers[channel], depth);  // the low bytes come first
    }
  }
}

void clear(uint8_t* out, size_t bytes) { std::memset(out, 0, bytes); }

}  // namespace

const Kernels& scalar_kernels() {
  static constexpr Kernels kScalar{"scalar",
                                   resize_plainly<true>,
                                   resize_plainly<false>,
                                   convert,
                                   clear,
                                   scalar::split,
                                   scalar::join,
                                   scalar::cubic_across,
                                   scalar::cubic_down,
                                   scalar::warp_bilinear,
                                   scalar::warp_bicubic,
                                   scalar::shift_hsv,
                                   scalar::shift_hue,
                                   scalar::to_grey,
                                   scalar::enhance,
                                   scalar::smooth,
                                   scalar::blend};
  return kScalar;
}

}  // namespace onecopy::image
