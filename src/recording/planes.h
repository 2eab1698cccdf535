// Recorded images are made in planes: kernels then need no shuffles, and choosing channels copies nothing.
// All of src/recording is for one thread at a time. In the extension the GIL sees to that.
#pragma once

#include <memory>

#include "image/image.h"

namespace onecopy::recording {

using image::Range;
using image::Rect;
using image::Rgb;
using image::Size;

// A kernel may read this many bytes before and after any row, and ignore them.
inline constexpr size_t kSlack = 256;
// The rows of new planes start at multiples of this, and a kernel may write on up to the next.
inline constexpr size_t kRowAlignment = 64;

// Returns aligned memory with kSlack bytes on both sides. It is reused once its last owner has gone, since
// the system would clear fresh pages for each sample.
std::shared_ptr<uint8_t> take_memory(size_t bytes);

struct Plane {
  [[nodiscard]] uint8_t* row(int y) const { return data + size_t(y) * stride; }

  uint8_t* data = nullptr;
  size_t stride = 0;  // 0 if all rows are the same
  std::shared_ptr<uint8_t> owner;
};

// These are one or three planes of one size. Whoever has allocated them may write, until others see them.
struct Planes {
  // Their values are left as they are.
  static Planes allocate(Size size, int count);
  // These take the memory of one row, and are not to be written.
  static Planes constant(Size size, int count, Rgb color);

  [[nodiscard]] const Plane& operator[](int channel) const { return planes[channel]; }
  // Returns that row of each plane. A single plane stands for all three.
  [[nodiscard]] std::array<uint8_t*, 3> row(int y) const {
    return {planes[0].row(y), planes[count / 2].row(y), planes[count - 1].row(y)};
  }
  [[nodiscard]] Planes part(Rect rect) const;
  void fill(Rgb color) const;
  // `source` has the same size and count.
  void copy_from(const Planes& source) const;

  Size size;
  int count = 0;
  std::array<Plane, 3> planes;
};

}  // namespace onecopy::recording
