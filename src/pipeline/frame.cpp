#include "pipeline/frame.h"

#include <algorithm>
#include <cstring>

#include "image/resize.h"
#include "pipeline/stopwatch.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;

// Tries the name as written, then as Windows meant it. Leaves in `path` the one that exists.
void read_image(const std::string& folder, std::string name, std::string& path, Buffer& content) {
  const auto join = [&] { return name.starts_with('/') ? name : folder + '/' + name; };
  path = join();
  try {
    return image::read_image_file(path, content);
  } catch (const Error& error) {
    if (error.fault() != Fault::kMissingFile || name.find('\\') == std::string::npos) throw;
  }
  std::ranges::replace(name, '\\', '/');
  path = join();
  image::read_image_file(path, content);
}

void check_size(image::Size labelled, image::ImageInfo info, bool apply_exif) {
  const image::Size found = apply_exif ? info.upright_size() : info.size;
  if (found == labelled) return;
  std::string cause;
  if (info.orientation >= 5 && labelled == image::Size{found.height, found.width}) {
    cause = concat(apply_exif ? " after" : " before", " its EXIF orientation ", info.orientation,
                   " is applied. If the boxes were drawn on the ", apply_exif ? "stored" : "upright",
                   " pixels, pass exif=\"", apply_exif ? "ignore" : "apply", "\" to the dataset");
  }
  fail(Fault::kBadImage, "the annotations say ", labelled.width, " x ", labelled.height,
       " pixels, but the image is ", found.width, " x ", found.height, cause);
}

// Runs `step`, turning what it throws into an error that names the file and the image.
template <typename Work>
void attempt(Frame& frame, const Recipe& recipe, Work step) noexcept {
  if (frame.error) return;
  const Source& source = *recipe.dataset.source;
  try {
    try {
      step();
    } catch (const Error& error) {
      if (error.fault() == Fault::kBadInput || error.fault() == Fault::kDamagedStore) throw;
      const std::string problem =
          error.fault() == Fault::kBadImage ? concat(frame.path, ": ", error.what(), ".") : error.what();
      fail(error.fault() == Fault::kMissingFile ? Fault::kMissingFile : Fault::kBadImage, problem,
           " This is image id ", source.image_id(frame.row).describe(), ", ",
           source.place_of_image(frame.row).path(), " of ", source.name(), ".");
    }
  } catch (const Error& error) {
    frame.error = error;
  } catch (const std::exception& error) {
    frame.error = Error(Fault::kSystem, concat(frame.path, ": cannot load it: ", error.what()));
  }
}

// The source's pixels in `used`, which are fill where they are not `visible`.
image::View source_pixels(const Frame& frame, Rect used, Rect visible, image::Rgb fill, Canvas& canvas) {
  const Rect region = visible.within(used);
  if (region == used) return canvas.decoder.decode(frame.file.bytes(), frame.info, region);
  const image::View decoded =
      region.is_empty() ? image::View{} : canvas.decoder.decode(frame.file.bytes(), frame.info, region);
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
  attempt(*this, recipe, [&] {
    Stopwatch stopwatch;
    const Dataset& dataset = recipe.dataset;
    const ImageRecord record = dataset.source->image(row);
    label = record.label;
    read_image(dataset.image_folder, record.file_name, path, file);
    info = image::probe(file.bytes());
    if (record.size) check_size(*record.size, info, dataset.apply_exif);
    if (!dataset.apply_exif) info.orientation = 1;
    seconds.read = stopwatch.lap();
  });
}

void Frame::plan(const Recipe& recipe, uint64_t epoch, const Frame& first) noexcept {
  attempt(*this, recipe, [&] {
    Stopwatch stopwatch;
    annotations = recipe.dataset.source->annotations(row, recipe.wanted.crowds);
    if (&first != this && !first.error && first.info.upright_size() == info.upright_size()) {
      draws = first.draws;
    } else {
      std::vector<Box> boxes(annotations.size());
      std::ranges::transform(annotations, boxes.begin(), &Annotation::box);
      draws = compose(recipe.transforms, info.upright_size(), std::move(boxes), {recipe.seed, epoch, key});
    }
    if (recipe.wanted.masks == MaskForm::kBits) {
      const auto is_left = [&](const Annotation& each) { return draws.geometry.map(each.box).has_value(); };
      mask_bytes = std::ranges::count_if(annotations, is_left) * draws.geometry.size().pixels();
    }
    seconds.labels = stopwatch.lap();
  });
}

void Frame::draw(const Recipe& recipe, Canvas& canvas, uint8_t* pixels, image::Size padded) noexcept {
  attempt(*this, recipe, [&] {
    Stopwatch stopwatch;
    const Geometry& geometry = draws.geometry;
    const Rect picture{geometry.x().picture(), geometry.y().picture()};
    const image::Target target{pixels,  recipe.format, padded,           geometry.size(),
                               picture, recipe.fill,   draws.distortion, draws.distorts_fill};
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
    seconds.labels += stopwatch.lap();
  });
}

}  // namespace onecopy::pipeline
