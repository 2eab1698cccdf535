#include "image/resize.h"

#include <algorithm>
#include <vector>

#include "image/kernels.h"

namespace onecopy::image {
namespace {

// For more taps than fixed point can take. Nearly all the work is the first loop, which compilers vectorise.
void shrink_in_floats(const View& source, const Filter& x, const Filter& y, RowWriter& writer) {
  std::vector<float> down(source.row_bytes());
  for (int row = 0; row < y.size(); ++row) {
    std::ranges::fill(down, 0.0F);
    for (int k = 0; k < y.counts[row]; ++k) {
      const float weight = y.weights[size_t(row) * y.taps + k];
      std::transform(down.begin(), down.end(), source.row(y.first[row] + k), down.begin(),
                     [weight](float sum, uint8_t value) { return sum + float(value) * weight; });
    }
    const Row out = writer.place(row);
    for (int column = 0; column < x.size(); ++column) {
      for (int channel = 0; channel < source.channels; ++channel) {
        float sum = 0.5F;
        for (int k = 0; k < x.counts[column]; ++k) {
          sum += down[(x.first[column] + k) * source.channels + channel] *
                 x.weights[size_t(column) * x.taps + k];
        }
        writer.at(out, column, channel) = uint8_t(std::min(int(sum), 255));
      }
    }
    writer.write(row, out);
  }
}

}  // namespace

void resize(const View& source, const Filter& x, const Filter& y, const Target& target) {
  RowWriter writer(target);
  if (!x.shrinks && !y.shrinks) {
    kernels().enlarge(source, x, y, writer);
  } else if (std::max(x.taps, y.taps) <= kMaxFixedTaps) {
    kernels().shrink(source, x, y, writer);
  } else {
    shrink_in_floats(source, x, y, writer);
  }
  writer.finish();
}

const char* simd_level() { return kernels().name; }

}  // namespace onecopy::image
