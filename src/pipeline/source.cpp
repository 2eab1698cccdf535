#include "pipeline/source.h"

#include <algorithm>

namespace onecopy::pipeline {
namespace {

using store::Value;
using Found = std::optional<Value>;

// Python stores a name that is not valid text as bytes.
std::optional<std::string> name_in(const Value& value) {
  store::Cursor cursor = value.cursor();
  return cursor.tag() == store::Tag::kBytes ? std::string(as_text(cursor.sized())) : value.string();
}

// LVIS gives only an address, which ends in the split and the name: .../train2017/000000391895.jpg
std::optional<std::string> path_in(const Found& address) {
  const auto text = address ? address->string() : std::nullopt;
  const size_t name = text ? text->rfind('/') : 0;
  if (!text || name == 0 || name == std::string::npos) return std::nullopt;
  return text->substr(text->rfind('/', name - 1) + 1);
}

}  // namespace

Value checked_id(const Found& id, const Place& place, const char* field, const char* fix) {
  if (!id || (!id->number() && !id->string())) place.refuse(field, "a number or a string", id, fix);
  return *id;
}

Source::Source(std::shared_ptr<const store::Store> store, const Tables& tables, Labels labels,
               std::string name)
    : store_(std::move(store)), tables_(tables), labels_(std::move(labels)), name_(std::move(name)) {
  if (tables.annotations) annotations_.emplace(*store_, *tables.annotations, "image_id");
}

Value Source::image_id(size_t row) const {
  const Value record = image_record(row);
  for (size_t line = 1; line < 4; ++line) __builtin_prefetch(record.cursor().position() + line * 64);
  return checked_id(members_of(record, "id")[0], place_of_image(row), "id", "Give every image an id.");
}

ImageRecord Source::image(size_t row) const {
  const Place place = place_of_image(row);
  const auto [id, name, address, width, height, label] =
      members_of(image_record(row), "id", "file_name", "coco_url", "width", "height", "label");
  const Value sound_id = checked_id(id, place, "id", "Give every image an id.");
  const auto file_name = name ? name_in(*name) : path_in(address);
  if (!file_name || file_name->find('\0') != std::string_view::npos) {
    place.refuse("file_name", "a path", name, "Give each image's path within the image folder.");
  }
  const auto side = [&](const char* field, const Found& value) {
    const int64_t pixels = value ? value->integer().value_or(-1) : 0;
    if (pixels < 0 || pixels > INT32_MAX) {
      place.refuse(field, "a whole number of pixels", value, "Write it without quotes, or leave it out.");
    }
    return int(pixels);
  };
  const image::Size size{side("width", width), side("height", height)};
  return {sound_id, *file_name, size.pixels() == 0 ? std::nullopt : std::optional(size),
          label && tables_.is_nested ? label->integer() : std::nullopt};
}

std::optional<uint32_t> Source::label_of(const Found& category) const {
  if (!category) return std::nullopt;
  if (!labels_) {
    const int64_t label = category->integer().value_or(-1);
    return label >= 0 && label <= INT32_MAX ? std::optional(uint32_t(label)) : std::nullopt;
  }
  const auto found = labels_->find(spelling(*category));
  return found == labels_->end() ? std::nullopt : std::optional(found->second);
}

std::optional<Annotation> Source::annotation(const Value& record, const Place& place,
                                             bool wants_crowds) const {
  const auto [crowd, bbox, category, segmentation, keypoints] =
      members_of(record, "iscrowd", "bbox", "category_id", "segmentation", "keypoints");
  if (crowd && !crowd->number()) place.refuse("iscrowd", "0 or 1", crowd, "Write it as a number.");
  const bool is_crowd = crowd && crowd->number() != 0.0;
  if (is_crowd && !wants_crowds) return std::nullopt;
  const Box box = read_box(bbox, place);
  const auto label = label_of(category);
  if (!label) {
    place.refuse("category_id", labels_ ? "the id of one of $.categories" : "a label, from 0 on", category,
                 labels_ ? "Add the category, or correct the id." : "Number the categories.");
  }
  return Annotation{place, box, *label, is_crowd, segmentation, keypoints};
}

std::vector<store::Cursor> Source::annotation_records(const Value& image_id) const {
  if (!annotations_) return {};
  std::vector<uint32_t> scratch;
  return annotations_->at(annotations_->find(image_id, scratch));
}

template <typename Visit>
void Source::visit_annotations(size_t row, Visit visit) const {
  if (annotations_) {
    std::vector<uint32_t> scratch;
    for (const uint32_t found : annotations_->find(image_id(row), scratch)) {
      visit(annotations_->at(found), place_of_annotation(found));
    }
  } else if (const auto [list] = members_of(image_record(row), "annotations"); list && tables_.is_nested) {
    Place place = place_of_image(row);
    place.annotation = 0;
    for (const Value& record : list->items().value_or(std::vector<Value>())) {
      visit(record, place);
      ++place.annotation;
    }
  }
}

std::vector<Annotation> Source::annotations(size_t row, bool wants_crowds) const {
  std::vector<Annotation> found;
  visit_annotations(row, [&](const Value& record, const Place& place) {
    if (const auto wanted = annotation(record, place, wants_crowds)) found.push_back(*wanted);
  });
  return found;
}

std::vector<uint32_t> Source::distinct_labels(size_t row) const {
  std::vector<uint32_t> labels;
  visit_annotations(row, [&](const Value& record, const Place& /*place*/) {
    if (const auto label = label_of(members_of(record, "category_id")[0])) labels.push_back(*label);
  });
  std::ranges::sort(labels);
  labels.erase(std::unique(labels.begin(), labels.end()), labels.end());
  return labels;
}

}  // namespace onecopy::pipeline
