// These changes of colour work in place, on RGB. But for HsvShift and Distortion they are Pillow's.
#pragma once

#include <variant>

#include "image/kernels.h"

namespace onecopy::image {

struct Enhance {
  enum Kind : uint8_t { kBrightness, kSaturation, kContrast, kSharpness };
  Kind kind;
  Enhancement by;
};

struct HueShift {
  uint8_t by;  // of 256
};

struct Lookup {
  std::array<uint8_t, 256> table;
};

struct ChannelOrder {
  std::array<int, 3> from;
};

struct AutoContrast {};
struct Equalize {};

using ColorChange =
    std::variant<HsvShift, Enhance, HueShift, Lookup, ChannelOrder, AutoContrast, Equalize, Distortion>;

// Tells whether a pixel's result depends on other pixels. If not, any part of an image can be changed alone.
bool needs_whole_image(const ColorChange& change);

void recolor(const Surface& pixels, const ColorChange& change);

inline uint16_t blend_bias(bool rounds) { return rounds ? 128 : 0; }
// `weight` of 256 parts stay, and the rest come from `other`.
void blend(const Surface& pixels, const View& other, int weight, bool rounds);

}  // namespace onecopy::image
