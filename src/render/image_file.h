#pragma once

#include <memory>
#include <string>

#include "image/decode.h"
#include "io/cache_set.h"

namespace onecopy::pipeline {

// Where a dataset's images come from, and how.
struct ImageOrigin {
  std::shared_ptr<const io::Storage> storage;
  bool applies_exif = true;
  bool reduces = false;  // large JPEGs, as they are decoded
  // Either may be null. The second is for what the transforms' first resize makes.
  std::shared_ptr<const io::CacheSet> decoded = {};
  std::shared_ptr<const io::CacheSet> resized = {};
  bool takes_only_usual = false;  // refuses the files of which other libraries may make other pixels
};

// One image, from its file or from the pixel cache. Both give the same pixels. For one thread at a time.
class ImageFile {
 public:
  // What the cache has of an image.
  struct Form {
    image::Size size;
    int reduction = 1;  // at which it was decoded
    int filter = 0;     // which resized it, or 0
    bool operator==(const Form&) const = default;
  };

  // `origin` must outlive it.
  explicit ImageFile(const ImageOrigin& origin) : origin_(origin) {}

  // Learns its header. This is the step that may wait for the storage. `spare` is memory to read into.
  void open(std::string name, Buffer spare);
  [[nodiscard]] const std::string& path() const { return path_; }
  // As the file has it.
  [[nodiscard]] const image::ImageInfo& header() const { return header_; }
  // As it is decoded.
  [[nodiscard]] image::ImageInfo info(int reduction = 1) const;
  // The most that may be used for a resize that shrinks by `scale`.
  [[nodiscard]] int reduction_for(double scale) const;

  // Valid until the next use of `decoder` or of `whole`.
  image::View decode(image::Decoder& decoder, int reduction, image::Rect region, image::Image& whole);
  void decode_into(image::Decoder& decoder, image::Image& out);

  // These three are for a form that is resized. Of `out`, only `rows` may be filled.
  bool read_resized(const Form& form, image::Range rows, image::Image& out);
  [[nodiscard]] bool wants_resized(const Form& form) const;
  void keep_resized(const Form& form, const image::Image& pixels) const;
  // All of it, without the cache. False if the file is damaged anywhere.
  bool decode_sound(image::Decoder& decoder, int reduction, image::Image& out);

  [[nodiscard]] size_t content_size() const { return has_content_ ? content_.size() : 0; }
  // The file is read again if it is needed after this.
  Buffer take_content();
  [[nodiscard]] const std::string& damage() const { return damage_; }  // if it was decoded all the same
  [[nodiscard]] bool was_decoded() const { return was_decoded_; }

 private:
  bool open_cached();
  Bytes content();
  [[nodiscard]] Form decoded_form(int reduction) const { return {info(reduction).upright_size(), reduction}; }
  // False if the cache neither has those pixels nor takes them.
  bool through_cache(image::Decoder& decoder, int reduction, image::Range rows, image::Image& out);
  void note_damage(const image::Decoder& decoder);

  struct Slot;
  [[nodiscard]] Slot slot_of(const Form& form) const;
  [[nodiscard]] bool accepts(const Slot& slot, const Form& form) const;
  void keep(const Slot& slot, const Form& form, const image::Image& pixels) const;

  const ImageOrigin& origin_;
  std::string name_;
  std::string path_;
  image::ImageInfo header_;
  io::Version version_ = io::kNoVersion;
  Buffer content_;
  bool is_usual_ = false;
  bool has_content_ = false;
  bool was_decoded_ = false;
  std::string damage_;
};

}  // namespace onecopy::pipeline
