#include "engine/input.h"

#include <numeric>

#include "render/renderer.h"

namespace onecopy::pipeline {
namespace {

// `expected` is what `authority` says of the file's size.
void require_size(const char* authority, image::Size expected, const image::ImageInfo& info, bool apply_exif,
                  const char* fix_if_swapped) {
  const image::Size found = apply_exif ? info.upright_size() : info.size;
  if (found == expected) return;
  const bool is_swapped = expected == image::Size{found.height, found.width};
  std::string cause;
  if (is_swapped && info.orientation >= 5) {
    cause = concat(apply_exif ? " after" : " before", " its EXIF orientation ", info.orientation,
                   " is applied. If the labels were drawn on the ", apply_exif ? "stored" : "upright",
                   " pixels, pass exif=\"", apply_exif ? "ignore" : "apply", "\" to the dataset");
  } else if (is_swapped) {
    cause = concat(". ", fix_if_swapped);
  }
  fail(Fault::kBadImage, authority, expected.width, " x ", expected.height, " pixels, but the image is ",
       found.width, " x ", found.height, cause);
}

// Of any other file, a framework gets several channels, or values that depend on its decoder.
void require_plain_mask(const image::ImageInfo& info, Bytes file) {
  constexpr size_t kColorTypeOffset = 25;
  constexpr uint8_t kGrey = 0;
  constexpr uint8_t kPalette = 3;
  if (info.format != "PNG" || file.size() <= kColorTypeOffset ||
      (file[kColorTypeOffset] != kGrey && file[kColorTypeOffset] != kPalette))
    fail(Fault::kBadImage, "it is no PNG of grey values or of a palette's indices");
}

std::array<uint8_t, 256> labels_by_value(LabelRule rule, const Part& part) {
  std::array<uint8_t, 256> labels{};
  std::iota(labels.begin(), labels.end(), 0);
  if (rule == LabelRule::kBinary) std::fill(labels.begin() + 1, labels.end(), 1);
  if (rule == LabelRule::kReduceZero) {
    std::iota(labels.begin() + 1, labels.end() - 1, 0);
    labels[0] = kIgnoredLabel;
  }
  for (uint8_t& label : labels) {
    if (label != kIgnoredLabel) label = uint8_t(part.label_of(label));
  }
  return labels;
}

}  // namespace

Input::Input(std::shared_ptr<const Recipe> recipe, uint32_t row)
    : recipe_(std::move(recipe)),
      part_(recipe_->part_with(row)),
      row_(row - part_.first_row),
      image_(std::make_shared<ImageFile>(part_.dataset.origin)) {
  if (part_.dataset.has_label_maps) label_map_.image = std::make_shared<SharedImage>();
}

Error Input::current_error(const std::string& path) const {
  const RecordSource& source = *part_.dataset.source;
  try {
    try {
      throw;
    } catch (const InputError&) {
      throw;
    } catch (const BadRecord& error) {
      // It starts no sample, but it may be a later frame of one.
      if (recipe_->skips_bad_records) fail(Fault::kBadImage, error.what());
      throw;
    } catch (const Error& error) {
      if (error.fault() == Fault::kBadInput || error.fault() == Fault::kDamagedStore ||
          error.fault() == Fault::kStorage)
        throw;
      const std::string problem =
          error.fault() == Fault::kBadImage ? concat(path, ": ", error.what(), ".") : error.what();
      fail(error.fault() == Fault::kMissingFile ? Fault::kMissingFile : Fault::kBadImage, problem,
           " This is image id ", source.image_id(row_).describe(), ", ", source.place_of_image(row_).path(),
           " of ", source.name(), ".");
    }
  } catch (const Error& error) {
    return error;
  } catch (const std::exception& error) {
    return {Fault::kSystem, concat(path, ": cannot load it: ", error.what())};
  }
}

template <typename Work>
void Input::attempt(const std::string& path, Work work) {
  if (!error_) {
    try {
      return work();
    } catch (const std::exception&) {
      error_ = current_error(path);
    }
  }
  throw InputError(*error_);
}

void Input::read_once(Buffer spare) {
  const Dataset& dataset = part_.dataset;
  std::string mask_name;
  attempt(image_->path(), [&] {
    if (is_read_) return;
    const ImageRecord record = dataset.source->image(row_);
    label_ = record.label;
    mask_name = record.label_map.value_or("");
    label_rule_ = record.label_rule;
    image_->open(record.file_name, std::move(spare));
    bytes_read_ = image_->content_size();
    if (!record.size) return;
    require_size("the annotations say ", *record.size, image_->header(), dataset.origin.applies_exif,
                 "If the boxes fit the file as it is, swap the record's width and height, or leave them out");
  });
  if (std::exchange(is_read_, true)) return;
  if (dataset.has_label_maps) {
    attempt(label_map_.path, [&] {
      label_map_.path = dataset.origin.storage->path_of(mask_name);
      dataset.origin.storage->read(mask_name, label_map_.content, image::check_file_size);
      bytes_read_ += label_map_.content.size();
      label_map_.info = image::probe(label_map_.content.bytes());
      if (dataset.origin.takes_only_usual) require_plain_mask(label_map_.info, label_map_.content.bytes());
      // The frameworks never turn a mask.
      if (!dataset.origin.applies_exif || dataset.origin.takes_only_usual) label_map_.info.orientation = 1;
      require_size("the mask has ", label_map_.info.upright_size(), image_->header(),
                   dataset.origin.applies_exif, "Turn one of them");
    });
  }
}

image::Size Input::read(Buffer spare) {
  const std::lock_guard lock(mutex_);
  read_once(std::move(spare));
  return image_->info().upright_size();
}

void Input::read_annotations(Picture& picture) {
  const RecordSource& source = *part_.dataset.source;
  PipelineSink sink(recipe_->skips_bad_records);
  AnnotationReader reader(source, part_.wanted, sink);
  for (const auto& [record, place] : source.annotations_of(row_)) {
    Annotation annotation = reader.read(record, place, picture.size());
    if (annotation.is_spoiled) ++remarks_.bad_annotations;
    if (!reader.is_wanted(annotation)) continue;
    Instance instance = Instance::of(std::move(annotation), picture.size(), part_.wanted);
    instance.label = part_.label_of(instance.label);
    const bool keeps_empty = part_.wanted.follows_mmdet || part_.wanted.follows_detectron2;
    if (!keeps_empty && is_empty_within(instance.box, picture.size())) {
      ++picture.losses.empty_boxes;
    } else {
      picture.instances.push_back(std::move(instance));
    }
  }
  remarks_.first_bad_annotation = sink.first_message();
  if (label_) picture.labels = {{part_.label_of(*label_), 1}};
}

std::shared_ptr<image::Image> Input::decode_label_map(Workspace& workspace) {
  const Buffer file = std::move(label_map_.content);
  const image::View stored =
      workspace.decoder.decode_label_map(file.bytes(), label_map_.info, part_.dataset.label_colors);
  if (!workspace.decoder.warning().empty())
    label_map_.damage = label_map_.path + ": " + workspace.decoder.warning();
  auto labels = std::make_shared<image::Image>();
  labels->resize(stored.size, 1);
  const std::array<uint8_t, 256> label_of = labels_by_value(label_rule_, part_);
  for (int y = 0; y < stored.size.height; ++y) {
    std::transform(stored.row(y), stored.row(y) + stored.size.width, labels->row(y),
                   [&](uint8_t value) { return label_of[value]; });
  }
  return labels;
}

Picture Input::picture() {
  const std::lock_guard lock(mutex_);
  read_once();
  if (picture_) return *picture_;
  Picture picture(recipe_->conventions, make_layer(image_->info().upright_size(), 3, FromSource{0}));
  picture.row = part_.first_row + row_;
  attempt(image_->path(), [&] { read_annotations(picture); });
  if (recipe_->mixes) picture_ = picture;
  return picture;
}

std::shared_ptr<Input::SharedImage> Input::shared_image(Resampled resize) {
  const std::lock_guard lock(mutex_);
  for (const auto& each : shared_images_) {
    const std::optional<Resampled>& known = each->resize;
    if (known && known->size() == resize.size() && known->resample == resize.resample) return each;
  }
  return shared_images_.emplace_back(std::make_shared<SharedImage>(SharedImage{std::move(resize)}));
}

PixelSource Input::decode_image(const Resampled& resize, Workspace& workspace, const SharedMemory& memory) {
  const image::Size size = image::checked_size(resize.size().width, resize.size().height);
  const auto& [pool, gpu] = memory;
  PixelSource decoded;
  if (auto late = gpu ? gpu->takes(*image_, changes_nothing(resize) ? std::nullopt : std::optional(resize))
                      : nullptr) {
    decoded.late = pool->counted(std::move(late), size);
  } else {
    const auto pixels = gpu ? pool->counted(gpu->new_image(), size) : pool->take(size, 3);
    pixels->resize(size);
    const std::array sources{PixelSource{image_}};
    Renderer(workspace, sources).render(resize, *pixels);
    decoded.pixels = pixels;
  }
  image_->take_content();  // it is seldom needed twice
  return decoded;
}

PixelSource Input::decode(SharedImage& image, Workspace& workspace, const SharedMemory& memory, bool waits) {
  std::unique_lock lock(mutex_);
  if (waits) decode_ended_.wait(lock, [&] { return image.pixels.is_set() || !is_decoding_; });
  if (error_) throw InputError(*error_);
  if (image.pixels.is_set() || is_decoding_) return image.pixels;

  is_decoding_ = true;
  lock.unlock();
  PixelSource pixels;
  std::exception_ptr failure;
  try {
    pixels = image.resize ? decode_image(*image.resize, workspace, memory)
                          : PixelSource{.pixels = decode_label_map(workspace)};
  } catch (const std::exception&) {
    failure = std::current_exception();
  }
  lock.lock();
  is_decoding_ = false;
  decode_ended_.notify_all();

  if (failure)
    attempt(image.resize ? image_->path() : label_map_.path, [&] { std::rethrow_exception(failure); });
  update_remarks();
  // Past the budget, only the samples that hold it by now share it.
  if (!memory.pool->is_within_budget())
    std::erase_if(shared_images_, [&](const auto& each) { return each.get() == &image; });
  image.pixels = pixels;
  return pixels;
}

void Input::require_sound(LateImage& image) {
  try {
    if (!image.is_sound) image.on_host();
  } catch (const std::exception&) {
    const std::lock_guard lock(mutex_);
    attempt(image_->path(), [] { throw; });
  }
}

void Input::update_remarks() {
  remarks_.damage = label_map_.damage.empty() ? image_->damage() : label_map_.damage;
  remarks_.was_decoded = image_->was_decoded();
}

Input::Remarks Input::remarks() {
  const std::lock_guard lock(mutex_);
  if (!is_decoding_) update_remarks();
  return remarks_;
}

}  // namespace onecopy::pipeline
