// The C library's functions round their last bit differently on each system, and that would reach the
// batches. These use only operations that IEEE 754 defines exactly. Each takes a finite number, and errs by
// a few units in the last place at most. The GPU runs them too: see image/pixel.h.
#pragma once

#include <algorithm>
#include <cmath>

namespace onecopy::pipeline::portable {

constexpr double kTurn = 0x1.921fb54442d18p2;
constexpr double kRootOfTwo = 0x1.6a09e667f3bcdp0;

// This holds a constant as a sum. The first part has so few bits that its small multiples are exact.
struct TwoParts {
  double high;
  double low;
};
constexpr TwoParts kQuarterTurn{0x1.921fb544p0, 0x1.0b4611a626331p-34};
constexpr TwoParts kLogOfTwo{0x1.62e42feep-1, 0x1.a39ef35793c76p-33};

// Returns the sine, `quarters` of a turn further on.
inline double shifted_sine(double radians, int quarters) {
  radians = std::fmod(radians, kTurn);
  const double whole = std::round(radians / kQuarterTurn.high);
  const double rest = radians - whole * kQuarterTurn.high - whole * kQuarterTurn.low;
  const int quadrant = (int(whole) + quarters + 4) % 4;
  const bool is_sine = quadrant % 2 == 0;
  double series = 1;  // Taylor's
  for (int power = is_sine ? 19 : 18; power >= 2; power -= 2)
    series = 1 - rest * rest / (power * (power - 1)) * series;
  const double value = is_sine ? rest * series : series;
  return quadrant < 2 ? value : -value;
}

inline double sin(double radians) { return shifted_sine(radians, 0); }
inline double cos(double radians) { return shifted_sine(radians, 1); }
inline double tan(double radians) { return sin(radians) / cos(radians); }

inline double exp(double x) {
  x = std::clamp(x, -800.0, 800.0);  // beyond which it is 0 or infinite
  const double doublings = std::round(x / kLogOfTwo.high);
  const double rest = x - doublings * kLogOfTwo.high - doublings * kLogOfTwo.low;
  double series = 1;
  for (int power = 15; power >= 1; --power) series = 1 + rest / power * series;
  return std::ldexp(series, int(doublings));
}

// `x` must be positive.
inline double log(double x) {
  int doublings = 0;
  double fraction = std::frexp(x, &doublings);
  if (fraction < kRootOfTwo / 2) {
    fraction *= 2;
    --doublings;
  }
  // Its logarithm is twice the inverse hyperbolic tangent of this.
  const double ratio = (fraction - 1) / (fraction + 1);
  double series = 0;
  for (int power = 23; power >= 1; power -= 2) series = 1.0 / power + ratio * ratio * series;
  return doublings * kLogOfTwo.high + (2 * ratio * series + doublings * kLogOfTwo.low);
}

}  // namespace onecopy::pipeline::portable
