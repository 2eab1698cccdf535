#include "image/row_writer.h"

#include <cstring>

#include "image/kernels.h"
#include "image/paint.h"

namespace onecopy::image {

Row Target::row(int x, int y) const {
  const size_t pixel = size_t(y) * padded.width + x;
  if (format.channels_last) return {data + pixel * format.pixel_bytes()};
  uint8_t* first = data + pixel * size_t(format.depth);
  const size_t plane = padded.pixels() * size_t(format.depth);
  return {first, first + plane, first + 2 * plane};
}

pixel::Numbers Target::converted_fill() const {
  return pixel::converted(hsv ? pixel::shifted(fill, *hsv) : fill, format,
                          distorts_fill && distortion ? &*distortion : nullptr);
}

RowWriter::RowWriter(const Target& target)
    : target_(target),
      is_plain_(target.format.depth == Depth::kUint8 && !target.distortion),
      spare_(3 * in_whole_vectors(target.picture.x.size())) {
  const pixel::Numbers fill = target.converted_fill();
  const auto depth = size_t(format().depth);
  for (size_t channel = 0; channel < 3; ++channel)
    std::memcpy(&fill_[channel * depth], &fill[channel], depth);
}

Row RowWriter::plain_output(int y) const {
  Row row = target_.row(target_.picture.x.begin, line_of(y));
  if (format().bgr && !interleaves()) std::swap(row[0], row[2]);
  return row;
}

Row RowWriter::place(int y) {
  // Whole vectors may run on into what is written later, but not out of the plane.
  const uint8_t* start = target_.row(target_.picture.x.begin, line_of(y))[0];
  const size_t room = target_.row(0, target_.padded.height)[0] - start;
  if (is_plain_ && !joins() && !target_.is_upside_down && room >= in_whole_vectors(row_bytes()))
    return plain_output(y);
  return spare_planes();
}

Row RowWriter::spare_planes() {
  const size_t third = spare_.size() / 3;
  return {spare_.data(), spare_.data() + third, spare_.data() + 2 * third};
}

void RowWriter::write(int y, Row row) {
  const Rect& picture = target_.picture;
  if (target_.hsv) {
    const Row shifted = place(y);
    kernels().shift_hsv(row, picture.x.size(), *target_.hsv, shifted);
    row = shifted;
  }
  if (joins()) {
    if (format().bgr) std::swap(row[0], row[2]);
    kernels().join(row, picture.x.size(), target_.row(picture.x.begin, line_of(y))[0]);
  } else if (!is_plain_) {
    kernels().convert(row, picture.x.size(), format(), target_.distortion,
                      target_.row(picture.x.begin, line_of(y)));
  } else if (const Row out = plain_output(y); out[0] != row[0]) {
    for (size_t plane = 0; plane < (interleaves() ? 1 : 3); ++plane)
      std::memcpy(out[plane], row[plane], row_bytes());
  }
  paint_around(picture.x, line_of(y));
}

void RowWriter::write_pixels(int y, const uint8_t* rgb, bool reversed) {
  const size_t count = target_.picture.x.size();
  if (!interleaves()) {
    const Row planes = is_plain_ && !target_.hsv ? plain_output(y) : spare_planes();
    kernels().split(rgb, count, reversed, planes);
    return write(y, planes);
  }
  const Row out = plain_output(y);
  if (reversed || format().bgr) {
    Row planes = spare_planes();
    kernels().split(rgb, count, reversed, planes);
    if (format().bgr) std::swap(planes[0], planes[2]);
    kernels().join(planes, count, out[0]);
  } else {
    std::memcpy(out[0], rgb, row_bytes());
  }
  write(y, out);
}

void RowWriter::paint(Range x, int y, const Pixel& pixel) const {
  if (x.size() == 0) return;
  const Row out = target_.row(x.begin, y);
  const size_t unit = format().channels_last ? format().pixel_bytes() : size_t(format().depth);
  for (size_t plane = 0; plane < (format().channels_last ? 1 : 3); ++plane) {
    repeat(&pixel[plane * unit], unit, out[plane], x.size() * unit);
  }
}

void RowWriter::paint_around(Range picture, int y) const {
  paint({0, picture.begin}, y, fill_);
  paint({picture.end, target_.size.width}, y, fill_);
  paint({target_.size.width, target_.padded.width}, y, {});
}

void RowWriter::finish() const {
  for (int y = 0; y < target_.size.height; ++y) {
    if (target_.picture.is_empty() || !target_.picture.y.contains(y)) paint_around({}, y);
  }
  for (int y = target_.size.height; y < target_.padded.height; ++y) paint({0, target_.padded.width}, y, {});
}

}  // namespace onecopy::image
