#pragma once

#include "image/filter.h"
#include "image/row_source.h"
#include "image/row_writer.h"

namespace onecopy::image {

// Each method has its own arithmetic, so every backend must choose alike.
enum class ResizeMethod : uint8_t { kEnlarge, kShrink, kShrinkInFloats, kCubic };

ResizeMethod resize_method(const Filter& x, const Filter& y);

// Makes the target's picture from `source`, which is the pixels that the filters use, and writes the
// rest of the target too. The result is the same on every instruction set, and in every layout.
void resize(const RowSource& source, const Filter& x, const Filter& y, const Target& target);

// Does the same for RGB pixels that have the picture's size already.
void place(const View& source, bool flips, const Target& target);

// Returns the instruction set in use, such as "AVX2".
const char* simd_level();
// For tests: uses only the instruction set of that rank, where 0 is the best. Returns false, and changes
// nothing, if this processor has no more. No kernel may be running.
bool use_simd_level(size_t rank);

}  // namespace onecopy::image
