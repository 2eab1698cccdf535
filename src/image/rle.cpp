#include "image/rle.h"

namespace onecopy::image {

// A number is groups of 5 bits, lowest first, each as a character from '0' on. Bit 5 says that another
// follows, and the last group's top bit is the sign. From the fourth on, a run is relative to the one
// two before it.
std::optional<std::vector<int64_t>> decode_counts(std::string_view text) {
  constexpr int kMaxBits = 40;
  std::vector<int64_t> runs;
  int64_t value = 0;
  int bits = 0;
  for (const char character : text) {
    const int group = character - '0';
    if (group < 0 || group >= 64 || bits == kMaxBits) return std::nullopt;
    value |= int64_t(group & 31) << bits;
    bits += 5;
    if ((group & 32) != 0) continue;
    if ((group & 16) != 0) value -= int64_t{1} << bits;
    if (runs.size() > 2) value += runs[runs.size() - 2];
    if (value < 0 || value > int64_t{1} << kMaxBits) return std::nullopt;
    runs.push_back(value);
    value = 0;
    bits = 0;
  }
  if (bits != 0) return std::nullopt;
  return runs;
}

}  // namespace onecopy::image
