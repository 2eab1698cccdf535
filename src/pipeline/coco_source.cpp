#include "pipeline/coco_source.h"

#include <algorithm>
#include <charconv>
#include <cmath>

#include "os/error.h"

namespace onecopy::pipeline {
namespace {

using store::KeyDigest;
using store::Value;
using Found = std::optional<Value>;

std::string spelling(const Value& id) {
  const auto text = id.string();
  return text ? *text : id.describe();
}

bool is_id(const Found& id) { return id && (id->number() || id->string()); }

}  // namespace

std::span<const uint32_t> RecordsById::find(const Value& id, std::vector<uint32_t>& scratch) const {
  const KeyDigest digest = id.digest();
  if (index_.is_exact(digest)) return index_.find(digest);
  const std::string text = spelling(id);
  int64_t number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  scratch.clear();
  for (const KeyDigest form :
       {digest, id.string() ? KeyDigest::of_integer(number) : KeyDigest::of_text(as_bytes(text))}) {
    for (const uint32_t row : index_.find(form)) {
      const auto [found] = members_of(at(row), index_.field());
      if (found && spelling(*found) == text) scratch.push_back(row);
    }
  }
  std::ranges::sort(scratch);
  return scratch;
}

CocoSource::CocoSource(std::shared_ptr<const store::Store> store, const Tables& tables,
                       std::vector<uint32_t> labels, std::string name)
    : store_(std::move(store)),
      images_(*store_, tables.images, "id"),
      labels_(std::move(labels)),
      name_(std::move(name)) {
  if (tables.annotations) annotations_.emplace(*store_, *tables.annotations, "image_id");
  if (tables.categories) categories_.emplace(*store_, *tables.categories, "id");
}

void CocoSource::refuse(const char* list, size_t row, const char* field, const char* expected,
                        const Found& found, const char* fix) const {
  fail(Fault::kBadInput, name_, ": $.", list, "[", row, "].", field, ": expected ", expected, ", found ",
       found ? found->describe() : "nothing", ". ", fix);
}

Value CocoSource::image_id(size_t row) const {
  const Value record = images_.at(row);
  for (size_t line = 1; line < 4; ++line) __builtin_prefetch(record.cursor().position() + line * 64);
  const auto [id] = members_of(record, "id");
  if (!id || !is_id(id)) refuse("images", row, "id", "a number or a string", id, "Give every image an id.");
  return *id;
}

ImageRecord CocoSource::image(size_t row) const {
  const Value id = image_id(row);
  const auto [name, width, height] = members_of(images_.at(row), "file_name", "width", "height");
  const auto file_name = name ? name->string() : std::nullopt;
  if (!file_name || file_name->find('\0') != std::string_view::npos) {
    refuse("images", row, "file_name", "a path", name, "Give each image's path within the image folder.");
  }
  const auto side = [&](const char* field, const Found& value) {
    const int64_t pixels = value ? value->integer().value_or(-1) : 0;
    if (pixels < 0 || pixels > INT32_MAX) {
      refuse("images", row, field, "a whole number of pixels", value,
             "Write it without quotes, or leave it out.");
    }
    return int(pixels);
  };
  const image::Size size{side("width", width), side("height", height)};
  return {id, *file_name, size.pixels() == 0 ? std::nullopt : std::optional(size)};
}

Box CocoSource::read_box(size_t row, const Found& bbox) const {
  constexpr const char* kFix = "Write the box as [x, y, width, height], without quotes.";
  Box box{};
  const auto count = bbox ? bbox->numbers(box) : std::nullopt;
  if (!count) refuse("annotations", row, "bbox", "a list of 4 numbers", bbox, kFix);
  const auto finite = std::count_if(box.begin(), box.begin() + std::min<size_t>(*count, 4),
                                    [](double value) { return std::isfinite(value); });
  if (*count != 4 || finite != 4) {
    fail(Fault::kBadInput, name_, ": $.annotations[", row, "].bbox: expected 4 numbers, found ",
         *count != 4 ? concat(*count) : concat("only ", finite, " finite ones"), ". ", kFix);
  }
  return {box[0], box[1], box[0] + box[2], box[1] + box[3]};
}

CocoSource::Annotation CocoSource::annotation(size_t row) const {
  // NOLINTNEXTLINE(bugprone-unchecked-optional-access): rows come from annotations_
  const Value record = annotations_->at(row);
  const auto [image_id, crowd, bbox, category] =
      members_of(record, "image_id", "iscrowd", "bbox", "category_id");
  if (!image_id || !is_id(image_id)) {
    refuse("annotations", row, "image_id", "a number or a string", image_id, "Give the id of its image.");
  }
  if (crowd && !crowd->number())
    refuse("annotations", row, "iscrowd", "0 or 1", crowd, "Write it as a number.");
  if (crowd && crowd->number() != 0.0) return {*image_id, std::nullopt};
  const Box box = read_box(row, bbox);
  std::vector<uint32_t> scratch;
  const auto rows =
      category && categories_ ? categories_->find(*category, scratch) : std::span<const uint32_t>();
  if (rows.empty()) {
    refuse("annotations", row, "category_id", "the id of one of $.categories", category,
           "Add the category, or correct the id.");
  }
  if (rows[0] >= labels_.size()) record.cursor().malformed();
  return {*image_id, Instance{box, labels_[rows[0]]}};
}

std::vector<store::Cursor> CocoSource::annotation_records(const Value& image_id) const {
  if (!annotations_) return {};
  std::vector<uint32_t> scratch;
  return annotations_->at(annotations_->find(image_id, scratch));
}

std::vector<Instance> CocoSource::instances(const ImageRecord& image) const {
  std::vector<Instance> instances;
  if (!annotations_) return instances;
  std::vector<uint32_t> scratch;
  for (const uint32_t row : annotations_->find(image.id, scratch)) {
    if (const auto instance = annotation(row).instance) instances.push_back(*instance);
  }
  return instances;
}

Survey CocoSource::survey() const {
  Survey survey;
  std::vector<uint32_t> scratch;
  for (size_t row = 0; row < size(); ++row) {
    const ImageRecord record = image(row);
    survey.is_portrait.push_back(record.size && record.size->width <= record.size->height);
    const auto rows = images_.find(record.id, scratch);
    if (!rows.empty() && rows[0] != row && image(rows[0]).file_name != record.file_name) {
      fail(Fault::kBadInput, name_, ": $.images[", rows[0], "] and $.images[", row,
           "] are different files with the id ", record.id.describe(),
           ", so their annotations cannot be told apart. Give each image its own id.");
    }
  }
  for (size_t row = 0; annotations_ && row < annotations_->size(); ++row) {
    if (images_.find(annotation(row).image_id, scratch).empty() && survey.orphans++ == 0)
      survey.first_orphan = row;
  }
  return survey;
}

}  // namespace onecopy::pipeline
