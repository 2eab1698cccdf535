// Errors here say what is wrong with the bytes; the caller knows which file they came from.
#pragma once

#include "image/image.h"

namespace onecopy::image {

struct ImageInfo {
  Size size;            // as stored
  int orientation = 1;  // EXIF
};

// Reads only the headers. The content chooses the format, and sizes past the limits are refused.
ImageInfo probe(Bytes file);

// Decodes to RGB as stored, without applying the orientation. Alpha is dropped.
void decode(Bytes file, Image& image);

// Throws unless `size` is within kMaxSide and kMaxPixels.
Size checked_size(int64_t width, int64_t height);

}  // namespace onecopy::image
