#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

namespace onecopy::image {

// Returns the run lengths in a compressed COCO `counts` string, or nothing if it is not one.
std::optional<std::vector<int64_t>> decode_counts(std::string_view text);

}  // namespace onecopy::image
