// Errors here say what is wrong with the bytes; the caller knows which file they came from.
//
// JPEG, PNG and still WebP are decoded natively, and the rest by the fallback (fallback.h). In the extension
// that takes the GIL, so a thread that holds the GIL must not wait for one that calls these functions.
#pragma once

#include <string>

#include "image/image.h"
#include "image/label_colors.h"
#include "image/limits.h"
#include "image/orientation.h"

namespace onecopy::image {

struct ImageInfo {
  Size size;            // as stored
  int orientation = 1;  // EXIF
  // NOLINTNEXTLINE(readability-redundant-member-init): so that it may be left out
  std::string format{};  // by Pillow's name
  bool can_reduce = false;
  int reduction = 1;
  bool has_disputed_orientation = false;  // see Orientation

  [[nodiscard]] static ImageInfo of(Size size, Orientation orientation, std::string format,
                                    bool can_reduce = false) {
    return {size, orientation.value, std::move(format), can_reduce, 1, orientation.is_disputed};
  }
  // Returns the same file, to be decoded at 1/2, 1/4 or 1/8 of its size, if it `can_reduce`.
  [[nodiscard]] ImageInfo reduced(int by) const {
    return {{(size.width + by - 1) / by, (size.height + by - 1) / by}, orientation, format, can_reduce, by};
  }
  [[nodiscard]] Size upright_size() const { return orientation >= 5 ? Size{size.height, size.width} : size; }
};

// Replaces `content` with the file's. A file past the limit is refused.
void read_image_file(const std::string& path, Buffer& content);

// Reads only the headers. The content chooses the format, and sizes past the limits are refused.
ImageInfo probe(Bytes file);
// Probes a file, and reads as little of the file as its format allows. Any number of threads may call it.
ImageInfo probe_file(const std::string& path);

// Returns the version of libjpeg-turbo that this was built with.
int jpeg_library_version();

// Alpha is dropped. A view is valid until the next call: the memory is reused.
class Decoder {
 public:
  // Decodes `region` of the upright image, which is not empty, as RGB. Of a JPEG little more than that is
  // decoded. `info` is what probe() gave, perhaps reduced or with the orientation 1.
  View decode(Bytes file, const ImageInfo& info, Rect region) { return decode(file, info, region, stored_); }
  // Does the same, but in the caller's `memory` if little more than the region is decoded.
  View decode(Bytes file, const ImageInfo& info, Rect region, Image& memory);
  View decode(Bytes file, const ImageInfo& info) { return decode(file, info, Rect::of(info.upright_size())); }
  // Decodes all of it, straight into the caller's memory.
  void decode_into(Bytes file, const ImageInfo& info, Image& out);

  // Decodes a mask as one channel of labels: what `colors` has for its grey values, its palette indices or
  // its colours. A value past 255, or an unlisted colour, is an error wherever it is in the image. A palette
  // image goes by its colours if all are listed, since programs that shrink files renumber them.
  View decode_label_map(Bytes file, const ImageInfo& info, const LabelColors& colors, Rect region);
  View decode_label_map(Bytes file, const ImageInfo& info, const LabelColors& colors) {
    return decode_label_map(file, info, colors, Rect::of(info.upright_size()));
  }

  // Returns what was wrong with the last file, which was decoded all the same, or else nothing.
  [[nodiscard]] const std::string& warning() const { return warning_; }

 private:
  View labels_as_stored(Bytes file, Size size, const LabelColors& colors);
  View made_upright(const View& stored, int orientation);

  Image stored_;
  Image palette_colors_;
  Image labels_;
  Image upright_;
  std::string warning_;
};

}  // namespace onecopy::image
