#pragma once

#include "image/decode.h"

namespace onecopy::image {

ImageInfo probe_jpeg(Bytes file);
void decode_jpeg(Bytes file, Image& image);

ImageInfo probe_png(Bytes file);
void decode_png(Bytes file, Image& image);

}  // namespace onecopy::image
