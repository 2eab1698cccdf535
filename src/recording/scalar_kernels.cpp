// This is the arithmetic of the kernels, written plainly.
#include <cmath>

#include "recording/kernels.h"

namespace onecopy::recording {
namespace {

// `value` takes a channel, a column and a row.
template <typename Value>
void for_each_value(const Planes& out, Value value) {
  for (int channel = 0; channel < out.count; ++channel) {
    for (int y = 0; y < out.size.height; ++y) {
      for (int x = 0; x < out.size.width; ++x) out[channel].row(y)[x] = uint8_t(value(channel, x, y));
    }
  }
}

template <typename Input>
int weighted(const Taps* taps, int output, Input input) {
  if (taps == nullptr) return input(output);
  int sum = 1 << (Taps::kBits - 1);
  for (int k = 0; k < taps->counts[output]; ++k)
    sum += taps->weights[size_t(output) * taps->taps + k] * input(taps->first[output] + k);
  return std::clamp(sum >> Taps::kBits, 0, 255);
}

void resample(const Planes& in, const Taps* across, const Taps* down, const Planes& out) {
  const Planes between = Planes::allocate({out.size.width, in.size.height}, in.count);
  for_each_value(between, [&](int channel, int x, int y) {
    return weighted(across, x, [&](int at) { return in[channel].row(y)[at]; });
  });
  for_each_value(out, [&](int channel, int x, int y) {
    return weighted(down, y, [&](int at) { return between[channel].row(at)[x]; });
  });
}

Planes blurred_once(const Planes& in, const Box& box, bool is_across) {
  Planes out = Planes::allocate(in.size, in.count);
  for_each_value(out, [&](int channel, int x, int y) {
    const auto at = [&](int step) -> uint32_t {
      if (is_across) return in[channel].row(y)[std::clamp(x + step, 0, in.size.width - 1)];
      return in[channel].row(std::clamp(y + step, 0, in.size.height - 1))[x];
    };
    uint32_t sum = 0;
    for (int step = -box.radius; step <= box.radius; ++step) sum += at(step);
    return (sum * box.inner + (at(-box.radius - 1) + at(box.radius + 1)) * box.outer + (1U << 23)) >> 24;
  });
  return out;
}

void box_blur(const Planes& in, const Box* across, const Box* down, int passes, const Planes& out) {
  Planes so_far = in;
  for (int pass = 0; across != nullptr && pass < passes; ++pass) so_far = blurred_once(so_far, *across, true);
  for (int pass = 0; down != nullptr && pass < passes; ++pass) so_far = blurred_once(so_far, *down, false);
  out.copy_from(so_far);
}

void convolve(const Planes& in, const Convolution& convolution, const Planes& out) {
  for_each_value(out, [&](int channel, int x, int y) -> int {
    if (x == 0 || y == 0 || x == in.size.width - 1 || y == in.size.height - 1) return in[channel].row(y)[x];
    float sum = convolution.offset + 0.5F;
    for (size_t line = 0; line < 3; ++line) {
      const uint8_t* middle = in[channel].row(y + 1 - int(line)) + x;
      const float* weights = &convolution.weights[3 * line];
      sum += float(middle[-1]) * weights[0] + float(middle[0]) * weights[1] + float(middle[1]) * weights[2];
    }
    return int(std::clamp(sum, 0.0F, 255.0F));
  });
}

std::array<double, 2> place_in_source(const Warp& warp, int x, int y) {
  const auto& m = warp.map;
  if (warp.sampling == Warp::kFixedNearest)
    return {double(warp.fixed_axis(0).at(x, y) >> 16), double(warp.fixed_axis(1).at(x, y) >> 16)};
  const double u = x + 0.5;
  const double v = y + 0.5;
  const double depth = warp.is_projective ? m[6] * u + m[7] * v + 1 : 1;
  return {(m[0] * u + m[1] * v + m[2]) / depth, (m[3] * u + m[4] * v + m[5]) / depth};
}

// `value` gives the samples around a place, of which number 0 is the one at or before it.
template <typename Value>
double interpolated(Warp::Sampling sampling, double fraction, Value value) {
  const double b = value(0);
  const double c = value(1);
  if (sampling == Warp::kBilinear) return b + (c - b) * fraction;
  const double a = value(-1);
  const double d = value(2);
  return b + fraction * ((c - a) + fraction * ((2 * (a - b) + c - d) + fraction * (b - a - c + d)));
}

void warp(const Planes& in, Rect held, const Warp& warp, Rect region, const Planes& out) {
  for_each_value(out, [&](int channel, int x, int y) -> int {
    const auto [u, v] = place_in_source(warp, region.x.begin + x, region.y.begin + y);
    if (u < 0 || v < 0 || u >= warp.source.width || v >= warp.source.height) return warp.outside[channel];
    const auto at = [&](int column, int row) {
      return in[channel].row(std::clamp(row, 0, warp.source.height - 1) -
                             held.y.begin)[std::clamp(column, 0, warp.source.width - 1) - held.x.begin];
    };
    if (warp.sampling < Warp::kBilinear) return at(int(u), int(v));
    const double left = std::floor(u - 0.5);
    const double top = std::floor(v - 0.5);
    const double across = u - 0.5 - left;
    const double level = interpolated(warp.sampling, v - 0.5 - top, [&](int row) {
      return interpolated(warp.sampling, across,
                          [&](int column) { return at(int(left) + column, int(top) + row); });
    });
    return int(std::clamp(level, 0.0, 255.0));
  });
}

void pick(const Planes& in, std::span<const int> columns, std::span<const int> rows, const Planes& out) {
  for_each_value(out, [&](int channel, int x, int y) { return in[channel].row(rows[y])[columns[x]]; });
}

void transpose(const Planes& in, const Planes& out) {
  for_each_value(out, [&](int channel, int x, int y) { return in[channel].row(x)[y]; });
}

void reverse(const uint8_t* in, size_t count, uint8_t* out) { std::reverse_copy(in, in + count, out); }

void look_up(const Planes& in, std::span<const Table> tables, const Planes& out) {
  for_each_value(out, [&](int channel, int x, int y) { return tables[channel][in[channel].row(y)[x]]; });
}

void blend(const Planes& first, const Planes& second, float share_of_second, bool rounds, const Planes& out) {
  for_each_value(out, [&](int channel, int x, int y) {
    const int from = first[channel].row(y)[x];
    const float level = float(from) + share_of_second * float(second[channel].row(y)[x] - from);
    return std::clamp(level + (rounds ? 0.5F : 0), 0.0F, 255.0F);
  });
}

// Pillow mixes single and double precision here, and each rounding shows in some colour.
std::array<int, 3> hsv_of(int red, int green, int blue) {
  const int value = std::max({red, green, blue});
  const auto spread = float(value - std::min({red, green, blue}));
  if (spread == 0) return {0, 0, value};
  const auto lack = [&](int level) { return double(float(value - level) / spread); };
  const auto sectors = float(red == value     ? lack(blue) - lack(green)
                             : green == value ? 2 + lack(red) - lack(blue)
                                              : 4 + lack(green) - lack(red));
  const auto turn = float(std::fmod(sectors / 6.0 + 1, 1.0));
  return {int(turn * 255.0), int(spread / float(value) * 255.0), value};
}

Rgb rgb_of(int hue, int saturation, int value) {
  const int sector = hue * 6 / 255;
  const auto way = float(hue * 6 / 255.0 - sector);
  const auto share = float(saturation / 255.0);
  const auto lowered = [value](double by) { return uint8_t(std::round(value * (1 - by))); };
  const std::array levels{uint8_t(value), uint8_t(value), lowered(share * way),
                          lowered(share), lowered(share), lowered(share * (1.0 - way))};
  // Over the six sectors, green and blue follow red's course two and four sectors later.
  return {levels[(sector + 1) % 6], levels[(sector + 5) % 6], levels[(sector + 3) % 6]};
}

void shift_hue(const Planes& in, uint8_t shift, const Planes& out) {
  for (int y = 0; y < in.size.height; ++y) {
    for (int x = 0; x < in.size.width; ++x) {
      const auto [hue, saturation, value] = hsv_of(in[0].row(y)[x], in[1].row(y)[x], in[2].row(y)[x]);
      const Rgb color = rgb_of(uint8_t(hue + shift), saturation, value);
      for (int channel = 0; channel < 3; ++channel) out[channel].row(y)[x] = color[channel];
    }
  }
}

void count_levels(const Plane& in, Size size, uint32_t* counts) {
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) ++counts[in.row(y)[x]];
  }
}

void pack(const Planes& in, uint8_t* rgbx) {
  for (int y = 0; y < in.size.height; ++y) {
    for (int x = 0; x < in.size.width; ++x) {
      for (int channel = 0; channel < 4; ++channel) *rgbx++ = channel < 3 ? in[channel].row(y)[x] : 255;
    }
  }
}

void unpack(const uint8_t* rgbx, const Planes& out) {
  for_each_value(
      out, [&](int channel, int x, int y) { return rgbx[(size_t(y) * out.size.width + x) * 4 + channel]; });
}

float scaled(float value, const Scaling& scaling, size_t channel) {
  return (value * scaling.factor / scaling.divisor - scaling.mean[channel]) / scaling.deviation[channel];
}

void to_floats(const Planes& in, const Scaling& scaling, bool interleaves, float* out) {
  for (int channel = 0; channel < in.count; ++channel) {
    size_t pixel = 0;
    for (int y = 0; y < in.size.height; ++y) {
      for (int x = 0; x < in.size.width; ++x, ++pixel) {
        out[interleaves ? pixel * in.count + channel : channel * in.size.pixels() + pixel] =
            scaled(in[channel].row(y)[x], scaling, channel);
      }
    }
  }
}

template <typename Value>
void scale(const Value* in, size_t pixels, const Scaling& scaling, bool interleaves, float* out) {
  for (size_t at = 0; at < 3 * pixels; ++at)
    out[at] = scaled(in[at], scaling, interleaves ? at % 3 : at / pixels);
}

}  // namespace

const Kernels& scalar_kernels() {
  static const Kernels own{resample, box_blur,  convolve,       warp,        pick,         transpose,
                           reverse,  look_up,   blend,          shift_hue,   count_levels, pack,
                           unpack,   to_floats, scale<uint8_t>, scale<float>};
  return own;
}

}  // namespace onecopy::recording
