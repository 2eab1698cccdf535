#pragma once

#include <cstdint>
#include <vector>

#include "image/image.h"
#include "image/pixel.h"

namespace onecopy::image {

// This says whose arithmetic to match. Pillow's filters widen when they shrink, which antialiases. OpenCV's
// do not.
enum class Interpolation : uint8_t { kPillow, kOpenCv };

// torch's nearest pixel is OpenCV's, worked out in single precision.
enum class Resample : uint8_t { kBilinear, kBicubic, kNearest, kTorchNearest };

inline bool is_nearest(Resample resample) { return resample >= Resample::kNearest; }

// Evaluates Keys' cubic, at a distance of under 2 from its centre. Libraries differ in `a`.
inline double cubic(double distance, double a) {
  return distance < 1 ? ((a + 2) * distance - (a + 3)) * distance * distance + 1
                      : (((distance - 5) * distance + 8) * distance - 4) * a;
}

// A stretch is a resize along one axis: output i covers the inputs from origin + i * scale to where the next
// starts.
struct Stretch {
  double origin;
  double scale;
  Range inputs;  // no tap leaves them

  static Stretch of(int input_size, int output_size) {
    return {0, double(input_size) / output_size, {0, input_size}};
  }
};

// A filter has the weights of some of a stretch's outputs. The i-th is the sum over k < taps of weights[i *
// taps + k] * input[used.begin + first[i] + k]. Taps from counts[i] on have weight 0, and may lie past the
// end of `used`.
struct Filter {
  Filter(const Stretch& stretch, Range outputs, bool reversed, Interpolation interpolation,
         Resample resample = Resample::kBilinear);

  [[nodiscard]] int size() const { return int(first.size()); }

  bool shrinks;
  bool is_cubic;  // then cubic_weights take the place of fixed_weights, as some are negative
  // Pillow rounds and clips between its two passes, which shows where a cubic overshoots.
  bool rounds_between_passes;
  int taps = 2;
  Range used;
  std::vector<int> first;
  std::vector<int> counts;
  std::vector<float> weights;
  std::vector<uint16_t> fixed_weights;  // in units of 1/65536, each output's adding up to 65535
  std::vector<int32_t> cubic_weights;   // in units of 1 / kCubicUnit
};

}  // namespace onecopy::image
