#pragma once

#include <optional>
#include <vector>

#include "image/format.h"
#include "image/image.h"
#include "image/pixel.h"

namespace onecopy::image {

// No vector of any kernel is longer, so rows padded to it can be worked in whole vectors.
inline constexpr size_t kMaxVectorBytes = 64;

inline size_t in_whole_vectors(size_t count) {
  return (count + kMaxVectorBytes - 1) / kMaxVectorBytes * kMaxVectorBytes;
}

// A target is one image's place in a batch, in memory that the caller owns.
//
//   picture  fill | 0 0      `size` is the picture with its fill,
//   fill     fill | 0 0      and `padded` is all of it.
//   --------------+
//   0 0 0 0 0 0 0 0 0 0
struct Target {
  uint8_t* data;
  Format format;
  Size padded;
  Size size;
  Rect picture;
  Rgb fill{};
  std::optional<Distortion> distortion = {};
  bool distorts_fill = false;
  bool is_upside_down = false;       // the picture's first row is its lowest
  std::optional<HsvShift> hsv = {};  // of the picture and its fill, before the distortion

  // Returns the fill as the batch has it.
  [[nodiscard]] pixel::Numbers converted_fill() const;
  // Returns where a pixel's channels are.
  [[nodiscard]] Row row(int x, int y) const;

  static Target whole(uint8_t* data, const Format& format, Size size) {
    return {data, format, size, size, Rect::of(size)};
  }
};

// A writer takes the picture's rows from a resize kernel, top to bottom, and writes them in the target's
// format.
class RowWriter {
 public:
  explicit RowWriter(const Target& target);

  // If so, rows come interleaved and in the output's order. If not, as red, green and blue planes.
  [[nodiscard]] bool interleaves() const { return is_plain_ && target_.format.channels_last && !target_.hsv; }
  [[nodiscard]] const Format& format() const { return target_.format; }

  // Returns the best place to make row y in, with room for whole vectors.
  Row place(int y);
  // Tells a plain loop where in such a place one pixel's red, green or blue goes.
  [[nodiscard]] uint8_t& at(const Row& row, int x, int channel) const {
    return interleaves() ? row[0][x * format().channels + format().source_of(channel)] : row[channel][x];
  }
  // Whole vectors of the row must be there to read.
  void write(int y, Row row);
  // Writes a row that is finished already, as interleaved RGB.
  void write_pixels(int y, const uint8_t* rgb, bool reversed);
  // Writes what lies above and below the picture.
  void finish() const;

 private:
  using Pixel = std::array<uint8_t, 3 * sizeof(float)>;  // interleaved, in the output's depth

  [[nodiscard]] bool joins() const { return is_plain_ && target_.format.channels_last && target_.hsv; }
  [[nodiscard]] Row plain_output(int y) const;
  Row spare_planes();
  // Returns the target's row for one of the picture's.
  [[nodiscard]] int line_of(int y) const {
    return target_.is_upside_down ? target_.picture.y.end - 1 - y : target_.picture.y.begin + y;
  }
  [[nodiscard]] size_t row_bytes() const {
    return size_t(target_.picture.x.size()) * (interleaves() ? format().channels : 1);
  }
  void paint(Range x, int y, const Pixel& pixel) const;
  void paint_around(Range picture, int y) const;

  Target target_;
  bool is_plain_;  // the kernel's bytes are the output's
  Pixel fill_{};
  std::vector<uint8_t> spare_;
};

}  // namespace onecopy::image
