#include "pipeline/sample.h"

#include <algorithm>

#include "image/decode.h"
#include "image/orientation.h"
#include "image/resize.h"

namespace onecopy::pipeline {
namespace {

constexpr uint64_t kMaxFileBytes = uint64_t{1} << 30;

Buffer read_file(const std::string& path) {
  const File file(path);
  const uint64_t size = file.size();
  if (size > kMaxFileBytes) fail(Fault::kBadImage, "its ", size, " bytes are past the limit of 1 GiB");
  Buffer content;
  content.extend(file.read_at(0, {content.room(size), size}));
  return content;
}

// Tries the name as written, then as Windows meant it. Leaves in `path` the one that exists.
Buffer read_image(const std::string& folder, std::string name, std::string& path) {
  const auto join = [&] { return name.starts_with('/') ? name : folder + '/' + name; };
  path = join();
  try {
    return read_file(path);
  } catch (const Error& error) {
    if (error.fault() != Fault::kMissingFile || name.find('\\') == std::string::npos) throw;
  }
  std::ranges::replace(name, '\\', '/');
  path = join();
  return read_file(path);
}

void check_size(image::Size labelled, image::ImageInfo info, bool apply_exif) {
  const image::Size found = apply_exif ? image::upright_size(info.size, info.orientation) : info.size;
  if (found == labelled) return;
  std::string cause;
  if (info.orientation >= 5 && labelled == image::Size{found.height, found.width}) {
    cause = concat(apply_exif ? " after" : " before", " its EXIF orientation ", info.orientation,
                   " is applied. If the boxes were drawn on the ", apply_exif ? "stored" : "upright",
                   " pixels, pass exif=\"", apply_exif ? "ignore" : "apply", "\" to Detection");
  }
  fail(Fault::kBadImage, "the annotations say ", labelled.width, " x ", labelled.height,
       " pixels, but the image is ", found.width, " x ", found.height, cause);
}

// Runs `step`, turning what it throws into an error that names the file and the image.
template <typename Step>
void attempt(Sample& sample, const Recipe& recipe, Step step) noexcept {
  try {
    try {
      step();
    } catch (const Error& error) {
      if (error.fault() == Fault::kBadInput || error.fault() == Fault::kDamagedStore) throw;
      const std::string problem =
          error.fault() == Fault::kBadImage ? concat(sample.path, ": ", error.what(), ".") : error.what();
      fail(error.fault() == Fault::kMissingFile ? Fault::kMissingFile : Fault::kBadImage, problem,
           " This is image id ", recipe.source->image_id(sample.row).describe(), ", $.images[", sample.row,
           "] of ", recipe.source->name(), ".");
    }
  } catch (const Error& error) {
    sample.error = error;
  } catch (const std::exception& error) {
    sample.error = Error(Fault::kSystem, concat(sample.path, ": cannot load it: ", error.what()));
  }
}

}  // namespace

void Sample::prepare(const Recipe& recipe, uint64_t epoch) noexcept {
  attempt(*this, recipe, [&] {
    const ImageRecord record = recipe.source->image(row);
    file = read_image(recipe.image_folder, record.file_name, path);
    const image::ImageInfo info = image::probe(file.bytes());
    if (record.size) check_size(*record.size, info, recipe.apply_exif);
    orientation = recipe.apply_exif ? info.orientation : 1;
    geometry =
        compose(recipe.transforms, image::upright_size(info.size, orientation), {recipe.seed, epoch, row});
    for (const Instance& instance : recipe.source->instances(record)) {
      if (const auto box = geometry.map(instance.box)) {
        boxes.push_back(*box);
        labels.push_back(instance.label + recipe.first_label);
      } else {
        ++empty_boxes;
      }
    }
  });
}

void Sample::draw(const Recipe& recipe, Canvas& canvas, image::Planes target) noexcept {
  if (error) return;
  attempt(*this, recipe, [&] {
    image::decode(file.bytes(), canvas.decoded);
    if (orientation != 1) image::turn_upright(canvas.decoded, orientation, canvas.upright);
    image::resize_into(orientation != 1 ? canvas.upright : canvas.decoded, geometry.size, geometry.flip,
                       target);
  });
  file = Buffer();
}

}  // namespace onecopy::pipeline
