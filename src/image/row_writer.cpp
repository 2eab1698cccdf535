#include "image/row_writer.h"

#include <cstring>

#include "image/kernels.h"

namespace onecopy::image {
namespace {

// Fills `bytes` with copies of `unit`, by doubling.
void repeat(const uint8_t* unit, size_t unit_bytes, uint8_t* out, size_t bytes) {
  if (std::all_of(unit, unit + unit_bytes, [&](uint8_t byte) { return byte == unit[0]; })) {
    std::memset(out, unit[0], bytes);
    return;
  }
  std::memcpy(out, unit, unit_bytes);
  for (size_t done = unit_bytes; done < bytes; done *= 2)
    std::memcpy(out + done, out, std::min(done, bytes - done));
}

}  // namespace

RowWriter::RowWriter(const Target& target)
    : target_(target),
      is_plain_(target.format.depth == Depth::kUint8 && !target.distortion),
      spare_(3 * in_whole_vectors(target.picture.x.size())) {
  Format interleaved = format();
  interleaved.channels_last = true;
  uint8_t* fill = target_.fill.data();
  scalar_kernels().convert({fill, fill + 1, fill + 2}, 1, interleaved,
                           target.distorts_fill ? target.distortion : std::nullopt, {fill_.data()});
}

Row RowWriter::output(int x, int y) const {
  const size_t pixel = size_t(y) * target_.padded.width + x;
  if (format().channels_last) return {target_.data + pixel * format().pixel_bytes()};
  uint8_t* first = target_.data + pixel * size_t(format().depth);
  const size_t plane = target_.padded.pixels() * size_t(format().depth);
  return {first, first + plane, first + 2 * plane};
}

Row RowWriter::plain_output(int y) const {
  Row row = output(target_.picture.x.begin, target_.picture.y.begin + y);
  if (format().bgr && !interleaves()) std::swap(row[0], row[2]);
  return row;
}

Row RowWriter::place(int y) {
  // Whole vectors may run on into what is written later, but not out of the plane.
  const uint8_t* start = output(target_.picture.x.begin, target_.picture.y.begin + y)[0];
  const size_t room = output(0, target_.padded.height)[0] - start;
  if (is_plain_ && room >= in_whole_vectors(row_bytes())) return plain_output(y);
  const size_t third = spare_.size() / 3;
  return {spare_.data(), spare_.data() + third, spare_.data() + 2 * third};
}

void RowWriter::write(int y, const Row& row) {
  const Rect& picture = target_.picture;
  if (!is_plain_) {
    kernels().convert(row, picture.x.size(), format(), target_.distortion,
                      output(picture.x.begin, picture.y.begin + y));
  } else if (const Row out = plain_output(y); out[0] != row[0]) {
    for (size_t plane = 0; plane < (interleaves() ? 1 : 3); ++plane)
      std::memcpy(out[plane], row[plane], row_bytes());
  }
  paint_around(picture.x, picture.y.begin + y);
}

void RowWriter::paint(Range x, int y, const Pixel& pixel) const {
  if (x.size() == 0) return;
  const Row out = output(x.begin, y);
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
