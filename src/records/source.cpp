#include "records/source.h"

#include <algorithm>
#include <cmath>

namespace onecopy::pipeline {
namespace {

using store::Value;

constexpr const char* kIdFix = "Give every image an id.";

// LVIS gives only an address, which ends in the split and the name: .../train2017/000000391895.jpg
std::optional<std::string> name_in_address(const Found& address) {
  const auto text = path_in(address);
  const size_t name = text ? text->rfind('/') : 0;
  if (!text || name == 0 || name == std::string::npos) return std::nullopt;
  return text->substr(text->rfind('/', name - 1) + 1);
}

// Returns 0 if the side is not known, for which tools also write -1.
int read_side(const Found& given, const Place& place, const char* field, ImageRecord& record) {
  if (!given) return 0;
  NumberReader reader;
  const std::optional<double> pixels = reader.number(*given);
  if (!pixels || *pixels != std::trunc(*pixels) || *pixels > INT32_MAX)
    place.refuse("malformed-record", field, "a whole number of pixels", given,
                 "Correct it, or leave it out.");
  record.has_nonstandard_size |= reader.found_quotes || *pixels < 0;
  return int(std::max(*pixels, 0.0));
}

void read_canonical_fields(const Value& stored, const Place& place, ImageRecord& record) {
  const auto [label, label_map, reduces, binary, fault] =
      members_of(stored, "label", "label_map", "reduce_zero_label", "binary", "fault");
  record.label = label ? label->integer() : std::nullopt;
  record.label_map = path_in(label_map);
  if (label_map && !record.label_map)
    place.refuse("malformed-record", "label_map", "a path", label_map, "Give the path of the mask.");
  if (reduces && reduces->integer() == 1) record.label_rule = LabelRule::kReduceZero;
  if (binary && binary->integer() == 1) record.label_rule = LabelRule::kBinary;
  record.fault = fault;
}

}  // namespace

RecordSource::RecordSource(std::shared_ptr<const store::Store> store, const Tables& tables, Labels labels,
                           std::string name)
    : store_(std::move(store)), tables_(tables), labels_(std::move(labels)), name_(std::move(name)) {
  if (tables.annotations) annotations_.emplace(*store_, *tables.annotations, "image_id");
}

Place RecordSource::place_of_image(size_t row) const {
  if (is_canonical()) return {&name_, "records", row, -1, image_record(row), std::nullopt};
  return {&name_, "$.images", row, -1, std::nullopt, std::nullopt};
}

Value RecordSource::image_id(size_t row) const {
  const Value record = image_record(row);
  for (size_t line = 1; line < 4; ++line) __builtin_prefetch(record.cursor().position() + line * 64);
  return checked_id(members_of(record, "id")[0], place_of_image(row), "id", kIdFix);
}

ImageRecord RecordSource::image(size_t row) const {
  const Place place = place_of_image(row);
  const Value stored = image_record(row);
  const auto [id, name, address, width, height] =
      members_of(stored, "id", "file_name", "coco_url", "width", "height");
  const Value sound_id = checked_id(id, place, "id", kIdFix);
  const auto file_name = name ? path_in(name) : name_in_address(address);
  if (!file_name) {
    place.refuse("malformed-record", "file_name", "a path", name,
                 "Give each image's path within the image folder.");
  }
  ImageRecord record{sound_id, *file_name, {}, false, {}, {}, LabelRule::kAsStored, {}};
  const image::Size size{read_side(width, place, "width", record),
                         read_side(height, place, "height", record)};
  if (size.pixels() != 0) record.size = size;
  if (is_canonical()) read_canonical_fields(stored, place, record);
  return record;
}

std::optional<uint32_t> RecordSource::label_of(const Found& category) const {
  if (!category) return std::nullopt;
  if (labels_) {
    const auto found = labels_->find(spelling(*category));
    return found == labels_->end() ? std::nullopt : std::optional(found->second);
  }
  const double label = NumberReader().number(*category).value_or(-1);
  if (label < 0 || label > INT32_MAX || label != std::trunc(label)) return std::nullopt;
  return uint32_t(label);
}

std::vector<store::Cursor> RecordSource::annotation_records(const Value& image_id) const {
  if (!annotations_) return {};
  std::vector<uint32_t> scratch;
  return annotations_->at(annotations_->find(image_id, scratch));
}

std::vector<RecordSource::PlacedRecord> RecordSource::annotations_of(size_t row) const {
  std::vector<PlacedRecord> found;
  if (annotations_) {
    std::vector<uint32_t> scratch;
    for (const uint32_t listed : annotations_->find(image_id(row), scratch))
      found.push_back({annotations_->at(listed), place_of_annotation(listed)});
  } else if (const auto [list] = members_of(image_record(row), "annotations"); list && is_canonical()) {
    Place place = place_of_image(row);
    for (const Value& record : list->items().value_or(std::vector<Value>())) {
      ++place.annotation;
      place.annotation_record = record;
      found.push_back({record, place});
    }
  }
  return found;
}

std::vector<uint32_t> RecordSource::distinct_labels(size_t row) const {
  std::vector<uint32_t> labels;
  for (const PlacedRecord& annotation : annotations_of(row)) {
    if (const auto label = label_of(members_of(annotation.record, "category_id")[0]))
      labels.push_back(*label);
  }
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return labels;
}

}  // namespace onecopy::pipeline
