#pragma once

#include <random>

#include "recording/kernels.h"

namespace onecopy::recording {

// These are the random arguments of the recording's tests.
class Draws {
 public:
  explicit Draws(int seed) : random_(seed) {}

  // Both ends are included.
  int between(int low, int high) { return low + int(random_() % uint32_t(high - low + 1)); }
  bool one_in(int count) { return between(1, count) == 1; }
  double real(double low, double high) { return low + (high - low) * between(0, 1 << 24) / (1 << 24); }
  uint8_t byte() { return uint8_t(random_()); }
  Rgb color() { return {byte(), byte(), byte()}; }
  int channels() { return one_in(2) ? 3 : 1; }

  // Many are shorter than any vector, or just about a multiple of one.
  int side() {
    if (one_in(4)) return between(1, 9);
    return one_in(3) ? (16 << between(0, 3)) + between(-1, 1) : between(1, 140);
  }
  Size size() { return {side(), side()}; }
  Range range(int length) {
    const int begin = one_in(3) ? 0 : between(0, length - 1);
    return {begin, one_in(3) ? length : between(begin + 1, length)};
  }
  Rect region(Size size) { return {range(size.width), range(size.height)}; }

  // Some have only black and white, which overshoot the most.
  Planes noise(Size size, int count) {
    Planes made = Planes::allocate(size, count);
    const bool is_stark = one_in(4);
    for (int channel = 0; channel < count; ++channel) {
      for (int y = 0; y < size.height; ++y)
        std::generate_n(made[channel].row(y), size.width,
                        [&] { return is_stark ? byte() / 128 * 255 : byte(); });
    }
    return made;
  }

  // Returns whole planes or a part of larger ones. Some have one row for all.
  Planes planes(Size size, int count) {
    if (one_in(6)) {
      Planes made = noise({size.width, 1}, count);
      made.size = size;
      for (Plane& plane : made.planes) plane.stride = 0;
      return made;
    }
    if (one_in(2)) return noise(size, count);
    const Rect part = Rect::of(size, between(0, 70), between(0, 1));
    return noise({part.x.end + between(0, 5), part.y.end}, count).part(part);
  }

  std::array<Table, 3> tables() {
    std::array<Table, 3> made{};
    for (Table& table : made) std::ranges::generate(table, [&] { return byte(); });
    return made;
  }

  Convolution convolution() {
    if (one_in(2)) {
      constexpr float kShare = 1 / 13.0F;
      return {{kShare, kShare, kShare, kShare, 5 / 13.0F, kShare, kShare, kShare, kShare}, 0};
    }
    Convolution made{{}, float(real(-100, 100))};
    const double most = one_in(4) ? 9e5 : 0.6;
    std::ranges::generate(made.weights, [&] { return float(real(-most / 2, most)); });
    return made;
  }

  // With quarters, many places fall exactly between two pixels.
  std::array<double, 8> map(bool is_projective) {
    const bool has_quarters = one_in(3);
    const auto within = [&](double most) {
      return has_quarters ? int(real(-most, most) * 4) / 4.0 : real(-most, most);
    };
    const auto tilt = [&] { return is_projective ? real(-0.001, 0.003) : 0; };
    return {0.75 + within(1), within(1), within(30), within(1), 0.75 + within(1), within(30), tilt(), tilt()};
  }

 private:
  std::mt19937 random_;
};

inline std::vector<uint8_t> bytes_of(const Planes& planes) {
  std::vector<uint8_t> all;
  for (int channel = 0; channel < planes.count; ++channel) {
    for (int y = 0; y < planes.size.height; ++y)
      all.insert(all.end(), planes[channel].row(y), planes[channel].row(y) + planes.size.width);
  }
  return all;
}

}  // namespace onecopy::recording
