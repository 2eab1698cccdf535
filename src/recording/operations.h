// These record Pillow's operations, and give its bytes. Sizes are not empty, and within image/limits.h.
// Those that return null leave the operation to Pillow.
#pragma once

#include <span>

#include "recording/kernels.h"
#include "recording/node.h"

namespace onecopy::recording {

// In arranging.cpp. These only move pixels.

NodePtr given(Planes pixels);
NodePtr filled(Size size, int channels, Rgb color);
// The box may reach past the image, where it is black.
NodePtr cropped(const NodePtr& image, Rect box);
// Both have the same channels. The piece may reach past the image.
NodePtr pasted(const NodePtr& image, const NodePtr& piece, int left, int top);
NodePtr mirrored(const NodePtr& image, bool across, bool down);
NodePtr transposed(const NodePtr& image);

struct Channel {
  NodePtr image;
  int number;
};
// Takes one or three channels, from images of one size.
NodePtr merged(std::span<const Channel> channels);

// In resampling.cpp. The numbers are Pillow's.

enum class Filter : uint8_t { kNearest, kLanczos, kBilinear, kBicubic, kBox, kHamming };

// `box` is the left, top, right and bottom of the part that is resized. It is rounded between its two passes,
// so their order shows.
NodePtr resized(const NodePtr& image, Size size, Filter filter, std::array<float, 4> box, bool is_down_first);

// In warping.cpp.

// `map` leads from the output to the image, with 6 numbers or, for a perspective, 8.
NodePtr warped(const NodePtr& image, Size size, std::span<const double> map, Filter filter, Rgb outside);

// In filtering.cpp.

NodePtr box_blurred(const NodePtr& image, std::array<float, 2> radii, int passes);
NodePtr gaussian_blurred(const NodePtr& image, std::array<float, 2> deviations);
NodePtr convolved(const NodePtr& image, const Convolution& convolution);

// In coloring.cpp.

// There is a table for each channel.
NodePtr looked_up(const NodePtr& image, std::span<const Table> tables);
// Both have the same size and channels.
NodePtr blended(const NodePtr& first, const NodePtr& second, float share_of_second, bool rounds);
// These two take RGB.
NodePtr grey(const NodePtr& image);
NodePtr hue_shifted(const NodePtr& image, uint8_t shift);
// This makes the image. It returns 256 counts for each channel.
std::vector<uint32_t> histogram(Node& image);

}  // namespace onecopy::recording
