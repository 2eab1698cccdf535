#pragma once

#include <functional>

#include "image/image.h"

namespace onecopy::image {

// This is the input of a resize. A kernel asks for a band of rows at a time, so pixels that have to be put
// together first never leave the processor's cache.
struct RowSource {
  RowSource(const View& whole)  // NOLINT(google-explicit-constructor): the usual case
      : RowSource(whole.size, whole.channels,
                  [whole](Range y) { return whole.part({{0, whole.size.width}, y}); }) {}
  RowSource(Size size, int channels, std::function<View(Range)> rows)
      : size(size), channels(channels), rows(std::move(rows)) {}

  [[nodiscard]] size_t row_bytes() const { return size_t(size.width) * channels; }
  [[nodiscard]] View whole() const { return rows({0, size.height}); }

  Size size;
  int channels;
  std::function<View(Range)> rows;  // valid until the next call
};

}  // namespace onecopy::image
