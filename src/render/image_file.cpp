#include "render/image_file.h"

#include "image/codecs.h"
#include "os/error.h"

namespace onecopy::pipeline {
namespace {

using Description = decltype(io::EntryLabel::description);

constexpr int kCanReduce = 1;
constexpr int kIsUsual = 2;
constexpr int kIsDisputed = 4;

// A smaller image decodes as fast as its entry is read, and the entry would take an inode and two pages.
constexpr size_t kLeastCachedPixels = size_t{64} * 64;

// Libraries agree on these files. They differ on how to bring deeper pixels to 8 bits.
bool is_usual(const image::ImageInfo& header, Bytes content) {
  constexpr size_t kPngDepthOffset = 24;
  if (header.format == "PNG") return content.size() > kPngDepthOffset && content[kPngDepthOffset] <= 8;
  return header.format == "JPEG" || header.format == "WEBP" || header.format == "BMP";
}

Description describe(const image::ImageInfo& header, bool is_usual, const ImageFile::CachedForm& form) {
  const int flags = (header.can_reduce ? kCanReduce : 0) | (is_usual ? kIsUsual : 0) |
                    (header.has_disputed_orientation ? kIsDisputed : 0);
  return {header.size.width, header.size.height, header.orientation, flags,
          form.size.width,   form.size.height,   form.reduction,     form.filter};
}

image::ImageInfo header_in(const Description& numbers) {
  return image::ImageInfo::of(image::checked_size(numbers[0], numbers[1]),
                              {numbers[2], (numbers[3] & kIsDisputed) != 0}, "",
                              (numbers[3] & kCanReduce) != 0);
}

bool read_rows(const io::CacheEntry* entry, image::Size size, image::Range rows, image::Image& out) {
  if (entry == nullptr || entry->size() != size.pixels() * 3) return false;
  out.resize(size);
  const size_t row_bytes = size_t(size.width) * 3;
  return entry->read(rows.begin * row_bytes, rows.end * row_bytes, out.row(0));
}

// This takes only the memory that the rows need.
std::optional<image::View> read_only_rows(const io::CacheEntry* entry, image::Size size, image::Range rows,
                                          image::Image& memory) {
  if (entry == nullptr || entry->size() != size.pixels() * 3) return std::nullopt;
  constexpr size_t kBlock = io::CacheEntry::kBlockBytes;
  const size_t row_bytes = size_t(size.width) * 3;
  const size_t begin = rows.begin * row_bytes;
  const size_t end = rows.end * row_bytes;
  uint8_t* blocks =
      memory.room(std::min<size_t>(end + -end % kBlock, entry->size()) - begin / kBlock * kBlock);
  if (!entry->read_blocks(begin, end, blocks)) return std::nullopt;
  return image::View{blocks + begin % kBlock, {size.width, rows.size()}, row_bytes};
}

}  // namespace

// An image's first form goes by the image's name, so that open() finds it before any form is chosen.
struct ImageFile::CacheSlot {
  const io::CacheSet* set = nullptr;  // null if it cannot be cached
  std::string key;
  std::unique_ptr<io::CacheEntry> entry;
};

ImageFile::CacheSlot ImageFile::slot_of(const CachedForm& form) const {
  const io::CacheSet* set = (form.filter == 0 ? origin_.decoded : origin_.resized).get();
  if (set == nullptr || version_ == io::kNoVersion || header_.size.pixels() < kLeastCachedPixels) return {};
  const Description wanted = describe(header_, is_usual_, form);
  auto first = set->open(name_);
  if (!first || first->label().version != version_) return {set, name_, nullptr};
  if (first->label().description == wanted) return {set, name_, std::move(first)};
  const std::string key = name_ + '\0' + std::string(as_text(bytes_of(wanted)));
  auto other = set->open(key);
  return {set, key, other && other->label().version == version_ ? std::move(other) : nullptr};
}

bool ImageFile::accepts(const CacheSlot& slot, const CachedForm& form) const {
  return slot.set != nullptr && damage_.empty() && slot.set->accepts(slot.key, form.size.pixels() * 3);
}

void ImageFile::keep(const CacheSlot& slot, const CachedForm& form, const image::Image& pixels) const {
  if (slot.set != nullptr && version_ != io::kNoVersion)
    slot.set->write(slot.key, {version_, describe(header_, is_usual_, form)},
                    {pixels.row(0), pixels.bytes()});
}

bool ImageFile::open_cached() {
  std::optional<io::Version> current;
  for (const auto& set : {origin_.resized.get(), origin_.decoded.get()}) {
    const auto entry = set != nullptr ? set->open(name_) : nullptr;
    if (!entry) continue;
    if (!current) current = origin_.storage->version_of(name_);
    if (entry->label().version != *current) continue;
    entry->prefetch();
    header_ = header_in(entry->label().description);
    is_usual_ = (entry->label().description[3] & kIsUsual) != 0;
    version_ = *current;
    return true;
  }
  return false;
}

void ImageFile::open(std::string name, Buffer spare) {
  name_ = std::move(name);
  path_ = origin_.storage->path_of(name_);
  content_ = std::move(spare);
  is_cached_ = open_cached();
  if (!is_cached_) {
    version_ = origin_.storage->read(name_, content_, image::check_file_size);
    has_content_ = true;
    header_ = image::probe(content_.bytes());
    is_usual_ = is_usual(header_, content_.bytes());
  }
  if (origin_.takes_only_usual && !is_usual_) fail(Fault::kBadImage, "it is no 8-bit JPEG, PNG, WebP or BMP");
  if (origin_.takes_only_usual && origin_.applies_exif && header_.has_disputed_orientation)
    fail(Fault::kBadImage,
         "its orientation is not in plain EXIF, and image libraries differ on whether to turn it");
}

Bytes ImageFile::content() {
  if (!has_content_) {
    version_ = origin_.storage->read(name_, content_, image::check_file_size);
    const image::ImageInfo now = image::probe(content_.bytes());
    if (describe(now, is_usual(now, content_.bytes()), {}) != describe(header_, is_usual_, {}))
      fail(Fault::kBadImage, "it changed while it was in use");
    has_content_ = true;
  }
  was_decoded_ = true;
  return content_.bytes();
}

Buffer ImageFile::take_content() {
  has_content_ = false;
  return std::move(content_);
}

image::ImageInfo ImageFile::info(int reduction) const {
  image::ImageInfo info = header_.reduced(reduction);
  if (!origin_.applies_exif) info.orientation = 1;
  return info;
}

int ImageFile::reduction_for(double scale) const {
  int reduction = 1;
  while (origin_.reduces && header_.can_reduce && reduction < 8 && 2 * reduction <= scale) reduction *= 2;
  return reduction;
}

void ImageFile::note_damage(const image::Decoder& decoder) {
  if (!decoder.warning().empty()) damage_ = path_ + ": " + decoder.warning();
}

// A part of a damaged file may decode where the whole does not, or to other pixels. So none is ever cached.
bool ImageFile::decode_sound(image::Decoder& decoder, int reduction, image::Image& out) {
  const Bytes file = content();
  try {
    decoder.decode_into(file, info(reduction), out);
  } catch (const Error&) {
    return false;
  }
  return decoder.warning().empty();
}

bool ImageFile::decode_and_keep(const CacheSlot& slot, const CachedForm& form, image::Decoder& decoder,
                                image::Image& out) {
  if (!accepts(slot, form) || !decode_sound(decoder, form.reduction, out)) return false;
  keep(slot, form, out);
  return true;
}

image::View ImageFile::decode(image::Decoder& decoder, int reduction, image::Rect region,
                              image::Image& memory) {
  const CachedForm form = decoded_form(reduction);
  const CacheSlot slot = slot_of(form);
  if (const auto rows = read_only_rows(slot.entry.get(), form.size, region.y, memory))
    return rows->part({region.x, {0, region.y.size()}});
  if (decode_and_keep(slot, form, decoder, memory)) return memory.view().part(region);
  const image::View pixels = decoder.decode(content(), info(reduction), region, memory);
  note_damage(decoder);
  return pixels;
}

void ImageFile::decode_into(image::Decoder& decoder, image::Image& out) {
  const CachedForm form = decoded_form(1);
  const CacheSlot slot = slot_of(form);
  if (read_rows(slot.entry.get(), form.size, {0, form.size.height}, out) ||
      decode_and_keep(slot, form, decoder, out))
    return;
  decoder.decode_into(content(), info(), out);
  note_damage(decoder);
}

std::shared_ptr<LateImage> ImageFile::leave_for_later(std::optional<Resampled> resize) {
  const auto is_wanted_by = [&](const auto& set) {
    return set && set->accepts(name_, header_.size.pixels() * 3);
  };
  const bool is_reduced = resize && reduction_for(std::min(resize->x.scale(), resize->y.scale())) != 1;
  if (is_cached_ || header_.format != "JPEG" || info().orientation != 1 || is_reduced ||
      is_wanted_by(origin_.decoded) || is_wanted_by(origin_.resized))
    return nullptr;
  const auto subsampling = image::subsampling_for_hardware(content());
  if (!subsampling) return nullptr;
  auto file = std::make_shared<LateImage::File>(LateImage::File{path_, {}, info(), *subsampling});
  file->content.append(content());
  return late_ = std::make_shared<LateImage>(std::move(file), std::move(resize));
}

bool ImageFile::read_resized(const CachedForm& form, image::Range rows, image::Image& out) {
  return read_rows(slot_of(form).entry.get(), form.size, rows, out);
}

bool ImageFile::wants_resized(const CachedForm& form) const {
  // Where another pipeline has cached it as decoded, that copy is enough.
  return !slot_of(decoded_form(form.reduction)).entry && accepts(slot_of(form), form);
}

void ImageFile::keep_resized(const CachedForm& form, const image::Image& pixels) const {
  keep(slot_of(form), form, pixels);
}

}  // namespace onecopy::pipeline
