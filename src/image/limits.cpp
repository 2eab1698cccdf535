#include "image/limits.h"

#include <charconv>
#include <limits>

#include "os/error.h"
#include "os/process.h"

namespace onecopy::image {
namespace {

constexpr const char* kLimitVariable = "ONECOPY_MAX_PIXELS";
// Masks count their pixels in 32 bits.
constexpr int64_t kHighestLimit = std::numeric_limits<int32_t>::max();

// This is asked only about images past the default, so a program may set the variable at any time before
// those.
int64_t raised_limit() {
  const std::string text = environment_variable(kLimitVariable);
  if (text.empty()) return kMaxPixels;
  int64_t limit = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), limit);
  if (error != std::errc() || *end != 0) {
    fail(Fault::kBadInput, kLimitVariable, " must be a number of pixels in digits, such as 1000000000, not '",
         text, "'.");
  }
  return std::clamp(limit, kMaxPixels, kHighestLimit);
}

std::string how_to_allow(int64_t pixels) {
  if (pixels > kHighestLimit) return "";
  return concat(" (to allow it, set the environment variable ", kLimitVariable, "=", pixels, " or more)");
}

}  // namespace

bool is_within_pixel_limit(int64_t pixels) { return pixels <= kMaxPixels || pixels <= raised_limit(); }

Size checked_size(int64_t width, int64_t height) {
  const bool has_short_sides = width <= kMaxSide && height <= kMaxSide;
  if (!has_short_sides || !is_within_pixel_limit(width * height)) {
    fail(Fault::kBadImage, width, " x ", height, " pixels is past the limit of ", raised_limit(),
         " pixels and ", kMaxSide, " a side", has_short_sides ? how_to_allow(width * height) : "");
  }
  return {int(width), int(height)};
}

void check_file_size(uint64_t bytes) {
  constexpr int kBytesPerPixel = 4;
  constexpr double kGiB = 1 << 30;
  const auto pixels = int64_t((bytes + kBytesPerPixel - 1) / kBytesPerPixel);
  if (is_within_pixel_limit(pixels)) return;
  fail(Fault::kBadImage, "its ", bytes, " bytes are past the limit of ",
       double(raised_limit()) * kBytesPerPixel / kGiB, " GiB", how_to_allow(pixels));
}

}  // namespace onecopy::image
