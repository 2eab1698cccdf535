// Errors here say what is wrong with the bytes; the caller knows which file they came from.
#pragma once

#include <string>

#include "image/image.h"

namespace onecopy::image {

struct ImageInfo {
  Size size;            // as stored
  int orientation = 1;  // EXIF

  [[nodiscard]] Size upright_size() const { return orientation >= 5 ? Size{size.height, size.width} : size; }
};

// Replaces `content` with the file's. A file past the limit is refused.
void read_image_file(const std::string& path, Buffer& content);

// Reads only the headers. The content chooses the format, and sizes past the limits are refused.
ImageInfo probe(Bytes file);

// Decodes to RGB, without alpha. A view is valid until the next call: the memory is reused.
class Decoder {
 public:
  // `region` of the upright image, which is not empty. Of a JPEG little more than that is decoded.
  // `info` is what probe() gave, or that with the orientation 1.
  View decode(Bytes file, const ImageInfo& info, Rect region);
  View decode(Bytes file, const ImageInfo& info) { return decode(file, info, Rect::of(info.upright_size())); }

 private:
  Image stored_;
  Image upright_;
};

// Throws unless `size` is within kMaxSide and kMaxPixels.
Size checked_size(int64_t width, int64_t height);

}  // namespace onecopy::image
