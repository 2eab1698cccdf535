// The decoders behind decode.h. Each gives a view of `region`, in pixels that it puts into `image`.
#pragma once

#include "image/decode.h"

namespace onecopy::image {

ImageInfo probe_jpeg(Bytes file);
View decode_jpeg(Bytes file, Rect region, Image& image);

ImageInfo probe_png(Bytes file);
View decode_png(Bytes file, Rect region, Image& image);

ImageInfo probe_webp(Bytes file);
View decode_webp(Bytes file, Rect region, Image& image);

ImageInfo probe_bmp(Bytes file);
View decode_bmp(Bytes file, Rect region, Image& image);

}  // namespace onecopy::image
