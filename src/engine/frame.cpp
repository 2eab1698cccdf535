#include "engine/frame.h"

#include <algorithm>
#include <cstring>

#include "engine/stopwatch.h"
#include "image/resize.h"
#include "io/locate.h"
#include "render/label_map.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;

void read_file(const Dataset& dataset, const std::string& name, ImageFile& file) {
  file.path = io::locate(dataset.image_folder, name);
  image::read_image_file(file.path, file.content);
  file.info = image::probe(file.content.bytes());
}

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

// Runs `step`, turning what it throws into an error that names `file` and the image.
template <typename Work>
void attempt(Frame& frame, const ImageFile& file, const Recipe& recipe, Work step) noexcept {
  if (frame.error) return;
  const Source& source = *recipe.dataset.source;
  try {
    try {
      step();
    } catch (const BadRecord& error) {
      // It starts no sample, but it may be a later frame of one.
      if (recipe.skips_bad_records) fail(Fault::kBadImage, error.what());
      throw;
    } catch (const Error& error) {
      if (error.fault() == Fault::kBadInput || error.fault() == Fault::kDamagedStore) throw;
      const std::string problem =
          error.fault() == Fault::kBadImage ? concat(file.path, ": ", error.what(), ".") : error.what();
      fail(error.fault() == Fault::kMissingFile ? Fault::kMissingFile : Fault::kBadImage, problem,
           " This is image id ", source.image_id(frame.row).describe(), ", ",
           source.place_of_image(frame.row).path(), " of ", source.name(), ".");
    }
  } catch (const Error& error) {
    frame.error = error;
  } catch (const std::exception& error) {
    frame.error = Error(Fault::kSystem, concat(file.path, ": cannot load it: ", error.what()));
  }
}

void note_damage(Frame& frame, const ImageFile& file, const image::Decoder& decoder) {
  if (!decoder.warning().empty()) frame.damage = concat(file.path, ": ", decoder.warning());
}

void read_annotations(Frame& frame, const Recipe& recipe) {
  const Source& source = *recipe.dataset.source;
  PipelineSink sink(recipe.skips_bad_records);
  AnnotationReader reader(source, recipe.wanted, sink);
  for (const auto& [record, place] : source.annotations_of(frame.row)) {
    Annotation annotation = reader.read(record, place, frame.image.info.upright_size());
    if (annotation.is_spoiled) ++frame.bad_annotations;
    if (reader.is_wanted(annotation)) frame.annotations.push_back(std::move(annotation));
  }
  frame.first_bad_annotation = sink.first_message();
}

// The source's pixels in `used`, which are fill where they are not `visible`.
image::View source_pixels(Frame& frame, Rect used, Rect visible, image::Rgb fill, Canvas& canvas) {
  const Rect region = visible.within(used);
  image::View decoded;
  if (!region.is_empty()) {
    decoded = canvas.decoder.decode(frame.image.content.bytes(), frame.image.info, region);
    note_damage(frame, frame.image, canvas.decoder);
  }
  if (region == used) return decoded;
  image::Image& whole = canvas.surrounded;
  whole.resize(image::checked_size(used.x.size(), used.y.size()));
  const auto paint = [&](int y, image::Range x) {
    for (int at = x.begin; at < x.end; ++at) std::memcpy(whole.row(y) + size_t(at) * 3, fill.data(), 3);
  };
  const Rect inner = region.is_empty() ? Rect{} : region.relative_to(used);
  for (int y = 0; y < used.y.size(); ++y) {
    const image::Range kept = inner.y.contains(y) ? inner.x : image::Range{};
    paint(y, {0, kept.begin});
    paint(y, {kept.end, used.x.size()});
    if (kept.size() != 0)
      std::memcpy(whole.row(y) + size_t(kept.begin) * 3, decoded.row(y - inner.y.begin), decoded.row_bytes());
  }
  return whole.view();
}

}  // namespace

void Frame::read(const Recipe& recipe) noexcept {
  Stopwatch stopwatch;
  const Dataset& dataset = recipe.dataset;
  std::string mask_name;
  attempt(*this, image, recipe, [&] {
    const ImageRecord record = dataset.source->image(row);
    label = record.label;
    mask_name = record.label_map.value_or("");
    label_rule = record.label_rule;
    read_file(dataset, record.file_name, image);
    if (!record.size) return;
    require_size("the annotations say ", *record.size, image.info, dataset.apply_exif,
                 "If the boxes fit the file as it is, swap the record's width and height, or leave them out");
  });
  if (dataset.has_label_maps) {
    attempt(*this, label_map, recipe, [&] {
      read_file(dataset, mask_name, label_map);
      if (!dataset.apply_exif) label_map.info.orientation = 1;
      require_size("the mask has ", label_map.info.upright_size(), image.info, dataset.apply_exif,
                   "Turn one of them");
    });
  }
  if (!dataset.apply_exif) image.info.orientation = 1;
  if (!error) seconds.read = stopwatch.lap();
}

void Frame::plan(const Recipe& recipe, uint64_t epoch, const Frame& first) noexcept {
  attempt(*this, image, recipe, [&] {
    Stopwatch stopwatch;
    read_annotations(*this, recipe);
    std::vector<Box> boxes(annotations.size());
    std::ranges::transform(annotations, boxes.begin(),
                           [](const Annotation& each) { return each.box.value_or(Box{}); });
    const image::Size size = image.info.upright_size();
    const bool follows_first = &first != this && !first.error && first.image.info.upright_size() == size;
    params = follows_first ? first.params
                           : sample_params(recipe.transforms, size, boxes, {recipe.seed, epoch, key});
    if (recipe.wanted.masks == MaskForm::kBits) {
      const auto is_left = [&](const Box& box) { return params.geometry.map(box).has_value(); };
      mask_bytes = std::ranges::count_if(boxes, is_left) * params.geometry.size().pixels();
    }
    seconds.labels = stopwatch.lap();
  });
}

void Frame::render(const Recipe& recipe, Canvas& canvas, const Slot& slot) noexcept {
  Stopwatch stopwatch;
  const Geometry& geometry = params.geometry;
  attempt(*this, image, recipe, [&] {
    const Rect picture{geometry.x().picture(), geometry.y().picture()};
    const image::Target target{slot.pixels, recipe.format, slot.padded,       geometry.size(),
                               picture,     recipe.fill,   params.distortion, params.distorts_fill};
    if (picture.is_empty()) {
      image::RowWriter(target).finish();
    } else {
      const image::Filter x = geometry.x().filter(recipe.interpolation);
      const image::Filter y = geometry.y().filter(recipe.interpolation);
      seconds.transform = stopwatch.lap();
      const image::View source = source_pixels(
          *this, {x.used, y.used}, {geometry.x().visible(), geometry.y().visible()}, recipe.fill, canvas);
      seconds.decode = stopwatch.lap();
      image::resize(source, x, y, target);
    }
    seconds.transform += stopwatch.lap();
    labels.make(annotations, geometry, recipe.wanted, recipe.interpolation, masks);
  });
  if (recipe.dataset.has_label_maps) {
    attempt(*this, label_map, recipe, [&] {
      const Buffer file = std::move(label_map.content);
      const image::View stored =
          canvas.decoder.decode_label_map(file.bytes(), label_map.info, recipe.dataset.label_colors);
      note_damage(*this, label_map, canvas.decoder);
      render_label_map(stored, label_rule, geometry, recipe.interpolation, slot.label_map, slot.padded);
    });
  }
  seconds.labels += stopwatch.lap();
}

}  // namespace onecopy::pipeline
