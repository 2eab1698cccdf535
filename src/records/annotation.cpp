#include "records/annotation.h"

#include "records/remarks.h"

namespace onecopy::pipeline {

std::span<const uint32_t> WantedLabels::mirror_of(uint32_t label) const {
  if (mirrors.size() == 1) return mirrors[0];
  return label < mirrors.size() ? mirrors[label] : std::span<const uint32_t>();
}

bool AnnotationReader::read_crowd(const Found& given, const Place& place) {
  const std::optional<double> flag = given ? shapes_.numbers.number(*given) : 0;
  if (!flag) place.refuse("malformed-record", "iscrowd", "0 or 1", given, "Write it as a number.");
  return *flag != 0;
}

uint32_t AnnotationReader::read_label(const Found& category, const Place& place) const {
  if (const auto label = source_.label_of(category)) return *label;
  const char* kind = category ? "dangling-id" : "malformed-record";
  const auto& labels = source_.labels();
  if (!labels) place.refuse(kind, "category_id", "a label, from 0 on", category, "Number the categories.");
  if (place.label_file()) {
    place.refuse(kind, "category_id", concat("a class under ", labels->size()), category,
                 "Add its name to the classes, or correct the number.");
  }
  place.refuse(kind, "category_id", "the id of one of $.categories", category,
               "Add the category, or correct the id.");
}

Segmentation AnnotationReader::read_segmentation(const Found& given, const Place& place,
                                                 std::optional<image::Size> size) {
  Segmentation found = shapes_.segmentation(given, place, size);
  if (wanted_.masks == MaskForm::kPolygons && !found.runs.empty())
    place.refuse("bad-rle", "segmentation", "polygons", std::string("RLE"), "Pass masks=\"bits\".");
  return found;
}

Annotation AnnotationReader::read(const store::Value& record, const Place& place,
                                  std::optional<image::Size> size) {
  const auto members = members_of(record, "iscrowd", "bbox", "category_id", "segmentation", "keypoints",
                                  "oriented_box", "fault", "integer_box", "integer_polygons");
  const Found& crowd = members[0];
  const Found& bbox = members[1];
  const Found& category = members[2];
  const Found& mask = members[3];
  const Found& keypoints = members[4];
  // In a COCO file, these two names are the user's own.
  const Found corners = source_.is_canonical() ? members[5] : std::nullopt;
  const Found fault = source_.is_canonical() ? members[6] : std::nullopt;

  Annotation found;
  found.integers = {members[7].has_value(), members[8].has_value()};
  const auto judge = [&](const char* field, const auto& step) {
    if (found.is_spoiled && !wanted_.inspects) return false;
    shapes_.numbers.found_quotes = false;
    const bool is_sound = sink_.attempt(step);
    found.is_spoiled |= !is_sound;
    if (is_sound && shapes_.numbers.found_quotes) sink_.remark("nonstandard-value", place, field);
    return is_sound;
  };
  if (fault && !judge("", [&] { refuse_unread(fault, place); })) return found;
  judge("iscrowd", [&] { found.is_crowd = read_crowd(crowd, place); });
  if (found.is_crowd && !wanted_.crowds) return found;

  const bool has_box = is_given(bbox);
  const bool has_mask = is_given(mask);
  if (has_box || (!has_mask && !corners)) judge("bbox", [&] { found.box = shapes_.box(bbox, place); });
  judge("category_id", [&] { found.label = read_label(category, place); });
  bool has_read_mask = false;
  if (wanted_.masks != MaskForm::kNone || (has_mask && (wanted_.inspects || wanted_.reads_masks || !has_box)))
    has_read_mask = judge("segmentation", [&] { found.segmentation = read_segmentation(mask, place, size); });
  if (wanted_.oriented_boxes || (corners && (wanted_.inspects || !has_box)))
    judge("oriented_box", [&] { found.oriented_box = shapes_.oriented_box(corners, place); });
  if (wanted_.keypoint_count != 0 && found.label) {
    const size_t count = wanted_.mirror_of(*found.label).size();
    judge("keypoints", [&] { found.keypoints = shapes_.keypoints(keypoints, place, count); });
  }
  if (!has_box && (found.oriented_box || has_read_mask)) {
    found.box =
        found.oriented_box ? extent_of(*found.oriented_box) : found.segmentation.extent().value_or(Box{});
    sink_.remark("no-box", place, "bbox");
  }

  if (!wanted_.inspects) return found;
  if (found.box) remark_on_box(*found.box, size, place, sink_);
  if (has_read_mask) remark_on_mask(found.segmentation, size, place, sink_);
  if (!has_mask) sink_.remark("no-segmentation", place, "segmentation");
  return found;
}

}  // namespace onecopy::pipeline
