#pragma once

#include <cstddef>
#include <cstdint>

#include "os/file.h"

namespace onecopy::json {

// Readable bytes that the scanner and the parsers need after a text.
inline constexpr size_t kPadding = 128;

struct Boundary {
  enum Kind : uint8_t { kNone, kComma, kClose, kTooDeep };
  Kind kind = kNone;
  size_t position = 0;
};

// `text` starts between two items of a container. Finds where a run of whole items ends: at the
// container's closing bracket, or else at its last comma (its first, with `first_comma`). It
// follows only quotes and brackets; whether the text is JSON is for the parsers to say.
Boundary find_boundary(Bytes text, int depth_left, bool first_comma);

}  // namespace onecopy::json
