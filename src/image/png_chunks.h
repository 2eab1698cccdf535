// These functions read a PNG's chunks, and the metadata in them.
#pragma once

#include "image/image.h"
#include "image/orientation.h"

namespace onecopy::image {

inline constexpr size_t kPngSignatureBytes = 8;

// A chunk has a length, a type, the content and a checksum.
struct PngChunk {
  static constexpr size_t kFrameBytes = 12;  // all but the content

  // Returns the chunk that `rest` starts with, or all of `rest` if that is cut short.
  static PngChunk first_of(Bytes rest);

  // Both are empty if the chunk is too short to have them.
  [[nodiscard]] std::string_view type() const;
  [[nodiscard]] Bytes content() const;

  Bytes whole;
};

// Reads the orientation from the EXIF chunk, or from EXIF or XMP in a text chunk.
Orientation png_orientation(Bytes file);

}  // namespace onecopy::image
