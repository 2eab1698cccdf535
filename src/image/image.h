#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>

#include "image/format.h"
#include "os/buffer.h"

namespace onecopy::image {

inline constexpr int64_t kMaxPixels = int64_t{1} << 28;  // unless raised: see limits.h
inline constexpr int kMaxSide = 1 << 16;

struct Size {
  int width = 0;
  int height = 0;

  [[nodiscard]] size_t pixels() const { return size_t(width) * size_t(height); }
  bool operator==(const Size&) const = default;
};

// A range runs from `begin` up to, and without, `end`.
struct Range {
  int begin = 0;
  int end = 0;

  [[nodiscard]] int size() const { return end - begin; }
  [[nodiscard]] bool contains(int at) const { return begin <= at && at < end; }
  [[nodiscard]] Range moved(int by) const { return {begin + by, end + by}; }
  // Returns the same pixels, counted from the other end of `length`.
  [[nodiscard]] Range mirrored(int length) const { return {length - end, length - begin}; }
  // Returns the part within `bounds`. Even an empty result lies within them.
  [[nodiscard]] Range within(Range bounds) const {
    const int low = std::clamp(begin, bounds.begin, bounds.end);
    return {low, std::clamp(end, low, bounds.end)};
  }
  bool operator==(const Range&) const = default;
};

struct Rect {
  Range x;
  Range y;

  static Rect of(Size size, int left = 0, int top = 0) {
    return {{left, left + size.width}, {top, top + size.height}};
  }
  [[nodiscard]] Size size() const { return {x.size(), y.size()}; }
  [[nodiscard]] bool is_empty() const { return size().pixels() == 0; }
  [[nodiscard]] Rect within(Rect bounds) const { return {x.within(bounds.x), y.within(bounds.y)}; }
  [[nodiscard]] Rect grown(int by) const { return {{x.begin - by, x.end + by}, {y.begin - by, y.end + by}}; }
  [[nodiscard]] Rect relative_to(Rect outer) const {
    return {x.moved(-outer.x.begin), y.moved(-outer.y.begin)};
  }
  bool operator==(const Rect&) const = default;
};

// A view shows interleaved pixels that somebody else owns.
struct View {
  const uint8_t* data = nullptr;
  Size size;
  size_t stride = 0;
  int channels = 3;

  [[nodiscard]] const uint8_t* row(int y) const { return data + size_t(y) * stride; }
  [[nodiscard]] size_t row_bytes() const { return size_t(size.width) * channels; }
  [[nodiscard]] View part(Rect rect) const {
    return {row(rect.y.begin) + size_t(rect.x.begin) * channels, rect.size(), stride, channels};
  }
};

// A surface is a view to write into.
struct Surface {
  uint8_t* data = nullptr;
  Size size;
  size_t stride = 0;
  int channels = 3;

  [[nodiscard]] uint8_t* row(int y) const { return data + size_t(y) * stride; }
  [[nodiscard]] size_t row_bytes() const { return size_t(size.width) * channels; }
  [[nodiscard]] View view() const { return {data, size, stride, channels}; }
  [[nodiscard]] Surface part(Rect rect) const {
    return {row(rect.y.begin) + size_t(rect.x.begin) * channels, rect.size(), stride, channels};
  }
};

// An image owns interleaved pixels, with its rows back to back. Reusing one keeps its memory.
class Image {
 public:
  // A kernel may read this many bytes past the last pixel, and ignore them.
  static constexpr size_t kSlackBytes = 8;

  // Returns memory that lasts as long as the lender does, or null to leave it to the image.
  using Lender = std::function<uint8_t*(size_t bytes)>;

  Image() = default;
  explicit Image(Lender lender) : lender_(std::move(lender)) {}

  // The pixels are left as they are.
  void resize(Size size, int channels = 3) {
    room(size.pixels() * channels);
    size_ = size;
    channels_ = channels;
  }
  // Empties the image, and returns its memory as that many plain bytes.
  uint8_t* room(size_t bytes) {
    size_ = {};
    if (lender_ && (lent_ == nullptr || bytes > lent_bytes_)) {
      lent_ = lender_(bytes + kSlackBytes);
      lent_bytes_ = bytes;
    }
    if (lent_ == nullptr) pixels_.room(kAlignment - 1 + bytes + kSlackBytes);
    return row(0);
  }
  [[nodiscard]] Size size() const { return size_; }
  [[nodiscard]] size_t bytes() const { return size_.pixels() * channels_; }
  [[nodiscard]] uint8_t* row(int y) const {
    uint8_t* own = pixels_.data() + -reinterpret_cast<uintptr_t>(pixels_.data()) % kAlignment;
    return (lent_ != nullptr ? lent_ : own) + size_t(y) * size_.width * channels_;
  }
  [[nodiscard]] Surface surface() const {
    return {row(0), size_, size_t(size_.width) * channels_, channels_};
  }
  [[nodiscard]] View view() const { return surface().view(); }

 private:
  // malloc's large blocks start 16 bytes into a page. On AMD's Zen 3, the kernel reads a file into such an
  // address at a quarter of the speed.
#ifndef __SANITIZE_ADDRESS__
  static constexpr size_t kAlignment = 64;
#else  // the padding would hide an overrun
  static constexpr size_t kAlignment = 1;
#endif

  Size size_;
  int channels_ = 3;
  Buffer pixels_;
  Lender lender_;
  uint8_t* lent_ = nullptr;
  size_t lent_bytes_ = 0;
};

}  // namespace onecopy::image
