// The transforms round as the frameworks do, so that sizes agree to the pixel.
#pragma once

#include <cmath>

namespace onecopy::pipeline {

inline double half_up(double value) { return std::floor(value + 0.5); }
// Rounds as Python and NumPy do.
inline double half_even(double value) { return std::nearbyint(value); }

}  // namespace onecopy::pipeline
