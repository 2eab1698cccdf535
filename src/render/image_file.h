#pragma once

#include <memory>
#include <string>

#include "image/decode.h"
#include "io/cache_set.h"
#include "render/late_image.h"

namespace onecopy::pipeline {

// This says where a dataset's images come from, and how.
struct ImageOrigin {
  std::shared_ptr<const io::Storage> storage;
  bool applies_exif = true;
  bool reduces = false;  // whether large JPEGs may be decoded smaller
  // These are the pixel cache's sets, and either may be null. The second is for what the transforms' first
  // resize makes.
  std::shared_ptr<const io::CacheSet> decoded = {};
  std::shared_ptr<const io::CacheSet> resized = {};
  bool takes_only_usual = false;  // refuses the files of which other libraries may make other pixels
};

// An ImageFile gives one image's pixels, from its file or from the pixel cache. Both give the same pixels.
// After open(), any thread may call path(), header(), info() and reduction_for(). The rest is for one thread
// at a time. Errors say what is wrong, and leave it to the caller to name the file.
class ImageFile {
 public:
  // This tells apart the versions of an image that the cache may have.
  struct CachedForm {
    image::Size size;
    int reduction = 1;  // the one at which it was decoded
    int filter = 0;     // a number for the filter that resized it, or 0
    bool operator==(const CachedForm&) const = default;
  };

  // `origin` must outlive it.
  explicit ImageFile(const ImageOrigin& origin) : origin_(origin) {}

  // Learns its header. This is the step that may wait for the storage. `spare` is memory to read into.
  void open(std::string name, Buffer spare);
  [[nodiscard]] const std::string& path() const { return path_; }
  // Returns the header as the file has it.
  [[nodiscard]] const image::ImageInfo& header() const { return header_; }
  // Returns the header as the decoder is to take it.
  [[nodiscard]] image::ImageInfo info(int reduction = 1) const;
  // Returns the largest reduction that may be used for a resize that shrinks by `scale`.
  [[nodiscard]] int reduction_for(double scale) const;

  // Returns `region` of the upright image. It is valid until the next use of `decoder` or of `memory`.
  image::View decode(image::Decoder& decoder, int reduction, image::Rect region, image::Image& memory);
  void decode_into(image::Decoder& decoder, image::Image& out);

  // Returns the image for a GPU to decode, and then to `resize`. Returns null for a file that the hardware
  // might get wrong, and for one that the cache has or wants: the cache holds only the CPU's pixels.
  std::shared_ptr<LateImage> leave_for_later(std::optional<Resampled> resize);
  // Returns the latest of those, or null.
  [[nodiscard]] const std::shared_ptr<LateImage>& late() const { return late_; }

  // These three are for a form that is resized. Of `out`, only `rows` may be filled.
  bool read_resized(const CachedForm& form, image::Range rows, image::Image& out);
  [[nodiscard]] bool wants_resized(const CachedForm& form) const;
  void keep_resized(const CachedForm& form, const image::Image& pixels) const;
  // Decodes all of it, without the cache. Returns false if the file is damaged anywhere.
  bool decode_sound(image::Decoder& decoder, int reduction, image::Image& out);

  [[nodiscard]] size_t content_size() const { return has_content_ ? content_.size() : 0; }
  // Gives up the file's bytes, so that their memory can be reused. The file is read again if it is needed
  // after this.
  Buffer take_content();
  // Returns what is wrong with a file that was decoded all the same.
  [[nodiscard]] std::string damage() const { return late_ && damage_.empty() ? late_->damage() : damage_; }
  [[nodiscard]] bool was_decoded() const { return was_decoded_; }

 private:
  bool open_cached();
  Bytes content();
  [[nodiscard]] CachedForm decoded_form(int reduction) const {
    return {info(reduction).upright_size(), reduction};
  }
  void note_damage(const image::Decoder& decoder);

  struct CacheSlot;
  [[nodiscard]] CacheSlot slot_of(const CachedForm& form) const;
  // Decodes all of it for the cache. Returns false if the cache does not take it.
  bool decode_and_keep(const CacheSlot& slot, const CachedForm& form, image::Decoder& decoder,
                       image::Image& out);
  [[nodiscard]] bool accepts(const CacheSlot& slot, const CachedForm& form) const;
  void keep(const CacheSlot& slot, const CachedForm& form, const image::Image& pixels) const;

  const ImageOrigin& origin_;
  std::string name_;
  std::string path_;
  image::ImageInfo header_;
  io::Version version_ = io::kNoVersion;
  Buffer content_;
  bool is_usual_ = false;
  bool has_content_ = false;
  bool was_decoded_ = false;
  bool is_cached_ = false;  // in any form, when it was opened
  std::string damage_;
  std::shared_ptr<LateImage> late_;
};

}  // namespace onecopy::pipeline
