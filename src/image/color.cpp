#include "image/color.h"

#include <cstring>
#include <numeric>
#include <vector>

#include "image/paint.h"

namespace onecopy::image {
namespace {

using Table = std::array<uint8_t, 256>;
using Histogram = std::array<uint32_t, 256>;

// Calls `work` with each piece of the image as planes, a fourth plane to use, and the piece itself.
template <typename Work>
void for_each_as_planes(const Surface& pixels, Work work) {
  constexpr size_t kPiece = 1024;
  alignas(kMaxVectorBytes) std::array<std::array<uint8_t, kPiece>, 4> memory{};
  const Row planes = {memory[0].data(), memory[1].data(), memory[2].data()};
  // Rows that lie back to back are one long row.
  const bool is_contiguous = pixels.stride == pixels.row_bytes();
  const size_t length = is_contiguous ? pixels.size.pixels() : pixels.size.width;
  for (int y = 0; y < (is_contiguous ? 1 : pixels.size.height); ++y) {
    for (size_t at = 0; at < length; at += kPiece) {
      const size_t count = std::min(kPiece, length - at);
      uint8_t* piece = pixels.row(y) + at * 3;
      kernels().split(piece, count, false, planes);
      work(planes, count, memory[3].data(), piece);
    }
  }
}

void look_up(const Surface& pixels, const std::array<Table, 3>& tables) {
  for (int y = 0; y < pixels.size.height; ++y) {
    uint8_t* end = pixels.row(y) + pixels.row_bytes();
    for (uint8_t* pixel = pixels.row(y); pixel != end; pixel += 3) {
      const Rgb before{pixel[0], pixel[1], pixel[2]};
      for (size_t channel = 0; channel < 3; ++channel) pixel[channel] = tables[channel][before[channel]];
    }
  }
}

void look_up_by_histogram(const Surface& pixels, bool equalizes) {
  std::array<Histogram, 3> histograms{};
  for (int y = 0; y < pixels.size.height; ++y) {
    const uint8_t* end = pixels.row(y) + pixels.row_bytes();
    for (const uint8_t* pixel = pixels.row(y); pixel != end; pixel += 3) {
      for (size_t channel = 0; channel < 3; ++channel) ++histograms[channel][pixel[channel]];
    }
  }
  std::array<Table, 3> tables{};
  for (size_t channel = 0; channel < 3; ++channel)
    pixel::table_by_histogram(histograms[channel].data(), pixels.size.pixels(), equalizes,
                              tables[channel].data());
  look_up(pixels, tables);
}

uint8_t mean_grey(const Surface& pixels) {
  size_t sum = 0;
  for_each_as_planes(pixels, [&](const Row& planes, size_t count, uint8_t* grey, uint8_t*) {
    kernels().to_grey(planes, count, grey);
    sum += std::accumulate(grey, grey + count, uint32_t{0});
  });
  return pixel::mean_level(sum, pixels.size.pixels());
}

// The outermost pixels stay as they are.
void sharpen(const Surface& pixels, Enhancement by) {
  if (std::min(pixels.size.width, pixels.size.height) < 3) return;
  const size_t inner = pixels.row_bytes() - 6;
  // A row is changed only once the next has been smoothed, which reads it.
  std::vector<uint8_t> smoothed(2 * inner);
  const auto base = [&](int y) { return &smoothed[y % 2 * inner]; };
  for (int y = 1; y < pixels.size.height; ++y) {
    if (y + 1 < pixels.size.height) kernels().smooth(pixels.row(y) + 3, pixels.stride, inner, base(y));
    if (y > 1) kernels().enhance(pixels.row(y - 1) + 3, base(y - 1), inner, by);
  }
}

void apply(const Surface& pixels, const Enhance& enhance) {
  if (enhance.kind == Enhance::kSharpness) return sharpen(pixels, enhance.by);
  if (enhance.kind == Enhance::kSaturation) {
    return for_each_as_planes(pixels, [&](const Row& planes, size_t count, uint8_t* grey, uint8_t* piece) {
      kernels().to_grey(planes, count, grey);
      for (uint8_t* plane : planes) kernels().enhance(plane, grey, count, enhance.by);
      kernels().join(planes, count, piece);
    });
  }
  const std::vector<uint8_t> base(pixels.row_bytes(),
                                  enhance.kind == Enhance::kContrast ? mean_grey(pixels) : 0);
  for (int y = 0; y < pixels.size.height; ++y)
    kernels().enhance(pixels.row(y), base.data(), base.size(), enhance.by);
}

void apply(const Surface& pixels, const HsvShift& shift) {
  for_each_as_planes(pixels, [&](const Row& planes, size_t count, uint8_t*, uint8_t* piece) {
    kernels().shift_hsv(planes, count, shift, planes);
    kernels().join(planes, count, piece);
  });
}

void apply(const Surface& pixels, HueShift shift) {
  for_each_as_planes(pixels, [&](const Row& planes, size_t count, uint8_t*, uint8_t* piece) {
    kernels().shift_hue(planes, count, shift.by);
    kernels().join(planes, count, piece);
  });
}

void apply(const Surface& pixels, const ChannelOrder& order) {
  for_each_as_planes(pixels, [&](const Row& planes, size_t count, uint8_t*, uint8_t* piece) {
    kernels().join({planes[order.from[0]], planes[order.from[1]], planes[order.from[2]]}, count, piece);
  });
}

void apply(const Surface& pixels, const Distortion& distortion) {
  for_each_as_planes(pixels, [&](const Row& planes, size_t count, uint8_t*, uint8_t* piece) {
    kernels().convert(planes, count, {.channels_last = true}, distortion, {piece});
  });
}

void apply(const Surface& pixels, const Lookup& lookup) {
  look_up(pixels, {lookup.table, lookup.table, lookup.table});
}

void apply(const Surface& pixels, AutoContrast) { look_up_by_histogram(pixels, false); }

void apply(const Surface& pixels, Equalize) { look_up_by_histogram(pixels, true); }

}  // namespace

bool needs_whole_image(const ColorChange& change) {
  if (const auto* enhance = std::get_if<Enhance>(&change)) return enhance->kind >= Enhance::kContrast;
  return std::holds_alternative<AutoContrast>(change) || std::holds_alternative<Equalize>(change);
}

void recolor(const Surface& pixels, const ColorChange& change) {
  std::visit([&](const auto& each) { apply(pixels, each); }, change);
}

void blend(const Surface& pixels, const View& other, int weight, bool rounds) {
  for (int y = 0; y < pixels.size.height; ++y)
    kernels().blend(pixels.row(y), other.row(y), pixels.row_bytes(), weight, blend_bias(rounds));
}

}  // namespace onecopy::image
