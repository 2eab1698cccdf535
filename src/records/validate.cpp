#include "records/validate.h"

#include <algorithm>
#include <future>

namespace onecopy::pipeline {
namespace {

// Fewer rows are not worth a thread.
constexpr size_t kMinRowsPerThread = 4096;
// Each thread has a copy of what is known of the images.
constexpr size_t kMaxThreads = 8;

class ImageValidator {
 public:
  ImageValidator(const RecordSource& source, FaultSink& sink, std::vector<ValidatedImage>& images)
      : source_(source), sink_(sink), images_(images) {}

  void check_image(uint32_t row, const DecodedImage& decoded) {
    ValidatedImage& image = images_[row];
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
  }

  void check_image_ids(const RecordsById& by_id) {
    std::vector<bool> is_judged(source_.size());
    for (size_t row = 0; row < source_.size(); ++row) {
      if (is_judged[row] || images_[row].is_spoiled) continue;
      const auto rows = by_id.find(source_.image_id(row), scratch_);
      if (rows.size() < 2) continue;
      std::vector<uint32_t> namesakes;
      for (const uint32_t other : rows) {
        is_judged[other] = true;
        if (!images_[other].is_spoiled) namesakes.push_back(other);
      }
      if (!namesakes.empty()) check_images_of_one_id(namesakes);
    }
  }

 private:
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
    for (const uint32_t row : rows) images_[row].is_spoiled = are_different_files;
  }

  const RecordSource& source_;
  FaultSink& sink_;
  std::vector<ValidatedImage>& images_;
  std::vector<uint32_t> scratch_;
};

// It validates one thread's share of the annotations.
class AnnotationValidator {
 public:
  AnnotationValidator(const RecordSource& source, const WantedLabels& wanted, FaultSink& sink,
                      const std::vector<ValidatedImage>& images)
      : source_(source), sink_(sink), reader_(source, wanted, sink) {
    found_.images = images;
  }

  void check_those_of_image(uint32_t row) {
    for (const auto& [record, place] : source_.annotations_of(row))
      check_annotation(record, place, {&row, 1});
  }

  // A COCO file's annotations are read in their own order, which is several times quicker than image by
  // image.
  void check_listed(const store::Value& record, size_t row, const RecordsById& images) {
    const Place place = source_.place_of_annotation(row);
    std::span<const uint32_t> rows;
    const bool has_image_id = sink_.attempt([&] {
      const Found id = members_of(record, "image_id")[0];
      rows = images.find(checked_id(id, place, "image_id", "Give the id of its image."), scratch_);
    });
    if (!has_image_id) {
      ++found_.annotations;
      ++found_.spoiled_annotations;
      return;
    }
    if (rows.empty()) {
      if (found_.orphans++ == 0) found_.first_orphan = row;
      sink_.remark("dangling-id", place, "image_id");
    }
    check_annotation(record, place, rows);
  }

  Validation finish() { return std::move(found_); }

 private:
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
    if (right < left || bottom < top) ++found_.negative_boxes;
    found_.has_box_in_pixels |= std::max({left, top, right - left, bottom - top}) > 1.01;
    found_.has_box_under_a_pixel |= is_usable && std::min(right - left, bottom - top) < 1;
  }

  const RecordSource& source_;
  FaultSink& sink_;
  AnnotationReader reader_;
  Validation found_;
  std::vector<uint32_t> scratch_;
};

void add_share(Validation& all, const Validation& later) {
  for (size_t row = 0; row < all.images.size(); ++row) {
    all.images[row].is_annotated |= later.images[row].is_annotated;
    all.images[row].has_usable_box |= later.images[row].has_usable_box;
  }
  all.annotations += later.annotations;
  all.spoiled_annotations += later.spoiled_annotations;
  all.crowds += later.crowds;
  all.negative_boxes += later.negative_boxes;
  if (all.orphans == 0) all.first_orphan = later.first_orphan;
  all.orphans += later.orphans;
  for (const auto& [label, count] : later.usable_boxes) all.usable_boxes[label] += count;
  all.has_box_under_a_pixel |= later.has_box_under_a_pixel;
  all.has_box_in_pixels |= later.has_box_in_pixels;
}

// Calls `check(validator, row)` for each of `rows`, which the threads share out in order.
template <typename Check>
Validation check_annotations(const RecordSource& source, const WantedLabels& wanted, FaultSink& sink,
                             int threads, const std::vector<ValidatedImage>& images, size_t rows,
                             const Check& check) {
  const size_t count =
      std::clamp<size_t>(std::min<size_t>(threads, rows / kMinRowsPerThread), 1, kMaxThreads);
  std::vector<std::unique_ptr<FaultSink>> sinks(count);
  std::vector<std::future<Validation>> shares(count);
  for (size_t share = 0; share < count; ++share) {
    sinks[share] = sink.branch();
    shares[share] = std::async(share == 0 ? std::launch::deferred : std::launch::async, [&, share] {
      AnnotationValidator validator(source, wanted, *sinks[share], images);
      for (size_t row = rows * share / count; row < rows * (share + 1) / count; ++row) check(validator, row);
      return validator.finish();
    });
  }
  Validation all;
  all.images = images;
  for (size_t share = 0; share < count; ++share) {
    add_share(all, shares[share].get());
    sink.merge(*sinks[share]);
  }
  return all;
}

}  // namespace

Validation validate(const RecordSource& source, const WantedLabels& wanted, FaultSink& sink, int threads,
                    std::span<const DecodedImage> decoded) {
  std::vector<ValidatedImage> images(source.size());
  ImageValidator image_validator(source, sink, images);
  for (uint32_t row = 0; row < source.size(); ++row)
    image_validator.check_image(row, row < decoded.size() ? decoded[row] : DecodedImage{});
  if (source.is_canonical()) {
    return check_annotations(
        source, wanted, sink, threads, images, source.size(),
        [](AnnotationValidator& validator, size_t row) { validator.check_those_of_image(row); });
  }
  const RecordsById by_id(source.store(), source.tables().images, "id");
  image_validator.check_image_ids(by_id);
  const auto& listed = source.annotation_list();
  return check_annotations(source, wanted, sink, threads, images, listed ? listed->size() : 0,
                           [&](AnnotationValidator& validator, size_t row) {
                             if (listed) validator.check_listed(listed->at(row), row, by_id);
                           });
}

}  // namespace onecopy::pipeline
