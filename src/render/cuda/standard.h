// NVRTC has no standard library. This file stands in for the headers of it that the kernel includes, with
// only the names that the kernel uses. The host never compiles it.
#pragma once

using int16_t = short;
using int32_t = int;
using int64_t = long long;
using uint8_t = unsigned char;
using uint16_t = unsigned short;
using uint32_t = unsigned;
using uint64_t = unsigned long long;

namespace std {

template <typename Value, size_t kSize>
struct array {
  constexpr Value& operator[](size_t index) { return values[index]; }
  constexpr const Value& operator[](size_t index) const { return values[index]; }

  Value values[kSize];
};

// CUDA's own min and max differ from these for NaN and for zeros of two signs. These return values, since a
// reference can force its object out of the registers.
template <typename Value>
constexpr Value min(Value first, Value second) {
  return second < first ? second : first;
}

template <typename Value>
constexpr Value max(Value first, Value second) {
  return first < second ? second : first;
}

template <typename Value>
constexpr Value clamp(Value value, Value low, Value high) {
  return value < low ? low : high < value ? high : value;
}

template <typename To, typename From>
To bit_cast(const From& from) {
  static_assert(sizeof(To) == sizeof(From));
  To to;
  ::memcpy(&to, &from, sizeof to);
  return to;
}

// CUDA documents each of these as exact, and has them for both float and double.
using ::abs;
using ::fmod;
using ::frexp;
using ::ldexp;
using ::lrint;
using ::round;
using ::sqrt;

}  // namespace std
