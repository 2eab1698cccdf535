#pragma once

#include <cstddef>
#include <cstdint>

#include "os/buffer.h"

namespace onecopy::image {

inline constexpr int64_t kMaxPixels = int64_t{1} << 28;
inline constexpr int kMaxSide = 1 << 16;

struct Size {
  int width = 0;
  int height = 0;

  [[nodiscard]] size_t pixels() const { return size_t(width) * size_t(height); }
  bool operator==(const Size&) const = default;
};

// Interleaved RGB, rows back to back. Reusing one keeps its memory.
class Image {
 public:
  // The pixels are left as they are.
  void resize(Size size) {
    size_ = size;
    pixels_.resize(0);
    pixels_.resize(size.pixels() * 3);
  }
  [[nodiscard]] Size size() const { return size_; }
  [[nodiscard]] uint8_t* row(int y) const { return pixels_.data() + size_t(y) * size_.width * 3; }

 private:
  Size size_;
  Buffer pixels_;
};

// Three planes of one size, back to back, in memory that the caller owns.
struct Planes {
  uint8_t* data;
  Size size;

  [[nodiscard]] uint8_t* row(int plane, int y) const {
    return data + plane * size.pixels() + size_t(y) * size.width;
  }
};

}  // namespace onecopy::image
