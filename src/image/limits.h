// A few bytes can claim any size, so there is a limit, which the environment variable ONECOPY_MAX_PIXELS
// raises.
#pragma once

#include <cstdint>

#include "image/image.h"

namespace onecopy::image {

bool is_within_pixel_limit(int64_t pixels);

// Throws unless the size is within the limit and kMaxSide. The error says how to raise the limit.
Size checked_size(int64_t width, int64_t height);

// Throws if a file has more than 4 bytes for each pixel of the limit.
void check_file_size(uint64_t bytes);

}  // namespace onecopy::image
