#include "records/validate.h"

#include <algorithm>

namespace onecopy::pipeline {
namespace {

class Validator {
 public:
  Validator(const Source& source, const WantedLabels& wanted, FaultSink& sink)
      : source_(source), sink_(sink), reader_(source, wanted, sink) {
    found_.images.resize(source.size());
  }

  void check_image(uint32_t row, const DecodedImage& decoded) {
    ValidatedImage& image = found_.images[row];
    image.size = decoded.size;
    image.is_spoiled = !sink_.attempt([&] {
      const ImageRecord record = source_.image(row);
      // A reader that needs an image's size fails where decoding does, and once is enough to say so.
      if (record.fault && !decoded.has_failed) refuse_unread(record.fault, source_.place_of_image(row));
      if (record.has_nonstandard_size)
        sink_.remark("nonstandard-value", source_.place_of_image(row), "width");
      image.size = record.size.value_or(decoded.size);
      image.is_annotated = record.label || record.label_map;
    });
    if (!source_.is_canonical()) return;
    for (const auto& [record, place] : source_.annotations_of(row))
      check_annotation(record, place, {&row, 1});
  }

  // The annotations are read in their own order, which is several times quicker than image by image.
  void check_coco_lists() {
    const RecordsById images(source_.store(), source_.tables().images, "id");
    check_image_ids(images);
    const auto& annotations = source_.annotation_list();
    for (size_t row = 0; annotations && row < annotations->size(); ++row) {
      const store::Value record = annotations->at(row);
      const Place place = source_.place_of_annotation(row);
      std::span<const uint32_t> rows;
      const bool has_image_id = sink_.attempt([&] {
        const Found id = members_of(record, "image_id")[0];
        rows = images.find(checked_id(id, place, "image_id", "Give the id of its image."), scratch_);
      });
      if (!has_image_id) {
        ++found_.annotations;
        ++found_.spoiled_annotations;
        continue;
      }
      if (rows.empty()) {
        if (found_.orphans++ == 0) found_.first_orphan = row;
        sink_.remark("dangling-id", place, "image_id");
      }
      check_annotation(record, place, rows);
    }
  }

  Validation finish() { return std::move(found_); }

 private:
  void check_image_ids(const RecordsById& images) {
    std::vector<bool> is_judged(source_.size());
    for (size_t row = 0; row < source_.size(); ++row) {
      if (is_judged[row] || found_.images[row].is_spoiled) continue;
      const auto rows = images.find(source_.image_id(row), scratch_);
      if (rows.size() < 2) continue;
      std::vector<uint32_t> namesakes;
      for (const uint32_t other : rows) {
        is_judged[other] = true;
        if (!found_.images[other].is_spoiled) namesakes.push_back(other);
      }
      if (!namesakes.empty()) check_images_of_one_id(namesakes);
    }
  }

  void check_images_of_one_id(const std::vector<uint32_t>& rows) {
    const ImageRecord first = source_.image(rows[0]);
    bool are_different_files = false;
    for (const uint32_t row : std::span(rows).subspan(1)) {
      const Place place = source_.place_of_image(row);
      if (source_.image(row).file_name == first.file_name) {
        sink_.remark("duplicate-id", place, "id");
        continue;
      }
      are_different_files = true;
      sink_.spoiled(
          BadRecord({"duplicate-id", place, "id",
                     concat("$.images[", rows[0], "] and $.images[", row,
                            "] are different files with the id ", first.id.describe(),
                            ", so their annotations cannot be told apart. Give each image its own id.")}));
    }
    for (const uint32_t row : rows) found_.images[row].is_spoiled = are_different_files;
  }

  void check_annotation(const store::Value& record, const Place& place, std::span<const uint32_t> rows) {
    const image::Size size = rows.empty() ? image::Size{} : found_.images[rows[0]].size;
    const bool knows_size = size.pixels() != 0;
    const Annotation annotation =
        reader_.read(record, place, knows_size ? std::optional(size) : std::nullopt);
    ++found_.annotations;
    if (annotation.is_spoiled) ++found_.spoiled_annotations;
    if (annotation.is_crowd) ++found_.crowds;
    if (annotation.is_spoiled || annotation.is_crowd || !annotation.box || !annotation.label) return;

    const bool is_usable =
        !is_empty_within(*annotation.box, knows_size ? size : image::Size{INT32_MAX, INT32_MAX});
    if (is_usable && !rows.empty()) ++found_.usable_boxes[*annotation.label];
    for (const uint32_t row : rows) {
      found_.images[row].is_annotated = true;
      found_.images[row].has_usable_box |= is_usable;
    }
    const auto [left, top, right, bottom] = *annotation.box;
    found_.has_box_in_pixels |= std::max({left, top, right - left, bottom - top}) > 1.01;
    found_.has_box_under_a_pixel |= is_usable && std::min(right - left, bottom - top) < 1;
  }

  const Source& source_;
  FaultSink& sink_;
  AnnotationReader reader_;
  Validation found_;
  std::vector<uint32_t> scratch_;
};

}  // namespace

Validation validate(const Source& source, const WantedLabels& wanted, FaultSink& sink,
                    std::span<const DecodedImage> decoded) {
  Validator validator(source, wanted, sink);
  for (uint32_t row = 0; row < source.size(); ++row)
    validator.check_image(row, row < decoded.size() ? decoded[row] : DecodedImage{});
  if (!source.is_canonical()) validator.check_coco_lists();
  return validator.finish();
}

}  // namespace onecopy::pipeline
