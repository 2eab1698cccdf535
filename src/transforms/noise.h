// This is the arithmetic of random.h's generator. Any of its draws can be made without those before it, so
// the GPU makes the same noise: see image/pixel.h.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstdint>

#include "store/mix.h"
#include "transforms/portable_math.h"

namespace onecopy::pipeline {

// SplitMix64 adds this to its state for each draw.
constexpr uint64_t kRandomStep = 0x9e3779b97f4a7c15;
// Noise is made as pixel values and converted like them, so it has steps of 1/32 and ends at 4 deviations.
constexpr float kNoiseMean = 128;
constexpr float kNoiseDeviation = 32;

inline double unit_of(uint64_t bits) { return double(bits >> 11) * 0x1p-53; }

// Turns two units into a standard normal number, by Box and Muller's method.
inline double normal_of(double first, double second) {
  return std::sqrt(-2 * portable::log(1 - first)) * portable::cos(portable::kTurn * second);
}

// Returns the pixel value for one of the normal numbers that Random{seed} draws, counted from 0.
inline uint8_t noise_level(uint64_t seed, uint64_t number) {
  const uint64_t state = (store::mix(kRandomStep) ^ seed) + (2 * number + 1) * kRandomStep;
  const double normal = normal_of(unit_of(store::mix(state)), unit_of(store::mix(state + kRandomStep)));
  return uint8_t(std::clamp(kNoiseMean + 0.5 + kNoiseDeviation * normal, 0.0, 255.0));
}

}  // namespace onecopy::pipeline
