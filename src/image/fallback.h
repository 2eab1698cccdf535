#pragma once

#include <string>

#include "image/codecs.h"

namespace onecopy::image {

// A fallback reads the files that the native decoders do not. Any number of threads may call it at once, and
// it reports a bad file as they do.
class FallbackDecoder {
 public:
  virtual ~FallbackDecoder() = default;

  [[nodiscard]] virtual ImageInfo probe(Bytes file) const = 0;
  [[nodiscard]] virtual ImageInfo probe_file(const std::string& path) const = 0;
  // Puts all the pixels into `image`, as stored, and says what they are.
  virtual PixelKind decode(Bytes file, Purpose purpose, Image& image) const = 0;
};

// Call it before any thread decodes. `fallback` must live until the process ends.
void set_fallback_decoder(const FallbackDecoder& fallback);

}  // namespace onecopy::image
