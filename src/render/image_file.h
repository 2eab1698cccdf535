#pragma once

#include <string>

#include "image/decode.h"

namespace onecopy::pipeline {

// A file that was read, and its header.
struct ImageFile {
  // Valid until the decoder's next use.
  image::View decode(image::Decoder& decoder, image::Rect region) {
    const image::View pixels = decoder.decode(content.bytes(), info, region);
    note_damage(decoder);
    return pixels;
  }
  void decode_into(image::Decoder& decoder, image::Image& out) {
    decoder.decode_into(content.bytes(), info, out);
    note_damage(decoder);
  }
  void note_damage(const image::Decoder& decoder) {
    if (!decoder.warning().empty()) damage = path + ": " + decoder.warning();
  }

  std::string path;
  Buffer content;
  image::ImageInfo info;
  std::string damage;  // if it was decoded all the same
};

}  // namespace onecopy::pipeline
