// These types say what becomes of pixels between the resize and the batch. The GPU has them too: see pixel.h.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

namespace onecopy::image {

using Rgb = std::array<uint8_t, 3>;

// Each value is the number of bytes that a number takes.
enum class Depth : uint8_t { kUint8 = 1, kFloat16 = 2, kFloat32 = 4 };

struct Format {
  Depth depth = Depth::kUint8;
  bool channels_last = false;
  bool bgr = false;
  // Floats are (value - mean) * factor. Both are in the order of the output's channels.
  std::array<float, 3> mean{};
  std::array<float, 3> factor{1, 1, 1};
  int channels = 3;  // or 1, for uint8 with channels_last

  [[nodiscard]] size_t pixel_bytes() const { return size_t(depth) * channels; }
  // Returns which of red, green and blue an output's channel is.
  [[nodiscard]] int source_of(int channel) const { return bgr ? 2 - channel : channel; }
};

// This is mmdetection's photometric distortion, in the order of its steps. Values are not clipped between
// them.
struct Distortion {
  float brightness = 0;
  float contrast_before = 1;
  float saturation = 1;
  float hue = 0;  // degrees, from -360 to 360
  float contrast_after = 1;
  std::array<int, 3> order{0, 1, 2};  // where red, green and blue are taken from
};

// A Row says where a row of each channel starts. If they are interleaved, only the first counts.
using Row = std::array<uint8_t*, 3>;

// The shift works in OpenCV's 8-bit HSV. Hue is from 0 to 179. The others become trunc(value * gain) +
// offset, clipped.
struct HsvShift {
  static constexpr int kUnitGain = 1 << 14;

  int hue = 0;
  uint16_t saturation_gain = kUnitGain;
  uint16_t value_gain = kUnitGain;
  int16_t saturation_offset = 0;
  int16_t value_offset = 0;
};

}  // namespace onecopy::image
