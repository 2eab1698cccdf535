#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "image/image.h"
#include "records/fields.h"
#include "records/records_by_id.h"

namespace onecopy::pipeline {

// This says how a mask's values become labels.
enum class LabelRule : uint8_t {
  kAsStored,
  kReduceZero,  // 0 is ignored and the others are one lower, as in mmsegmentation
  kBinary,      // all but 0 are 1
};

struct ImageRecord {
  store::Value id;
  std::string file_name;
  std::optional<image::Size> size;
  bool has_nonstandard_size = false;     // in quotes, or negative
  std::optional<int64_t> label;          // of the whole image
  std::optional<std::string> label_map;  // its mask's file
  LabelRule label_rule = LabelRule::kAsStored;
  Found fault;  // of the reader of its label file
};

// It reads the images and annotations of a store in place. They are an imported COCO file, or else a list of
// canonical records, which each hold their "annotations". Any number of threads may read at once.
class RecordSource {
 public:
  struct Tables {
    uint32_t images;
    std::optional<uint32_t> annotations;
    bool is_canonical = false;
  };
  // The labels go by the spelling of a category's id. Without them, the ids are the labels.
  using Labels = std::optional<std::unordered_map<std::string, uint32_t>>;
  struct PlacedRecord {
    store::Value record;
    Place place;
  };

  // `name` is the file's, for messages.
  RecordSource(std::shared_ptr<const store::Store> store, const Tables& tables, Labels labels,
               std::string name);

  [[nodiscard]] const store::Store& store() const { return *store_; }
  [[nodiscard]] const Tables& tables() const { return tables_; }
  [[nodiscard]] bool is_canonical() const { return tables_.is_canonical; }
  [[nodiscard]] const Labels& labels() const { return labels_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] size_t size() const { return store_->row_count(tables_.images); }

  [[nodiscard]] Place place_of_image(size_t row) const;
  [[nodiscard]] store::Value image_record(size_t row) const {
    return store::Value(store_->row(tables_.images, row));
  }
  // These two throw a BadRecord for one that makes no sense.
  [[nodiscard]] store::Value image_id(size_t row) const;
  [[nodiscard]] ImageRecord image(size_t row) const;

  [[nodiscard]] std::vector<PlacedRecord> annotations_of(size_t row) const;
  [[nodiscard]] std::optional<uint32_t> label_of(const Found& category) const;
  // Returns the labels of an image's annotations, crowds too, each once.
  [[nodiscard]] std::vector<uint32_t> distinct_labels(size_t row) const;

  // Only a COCO file has these.
  [[nodiscard]] const std::optional<RecordsById>& annotation_list() const { return annotations_; }
  [[nodiscard]] Place place_of_annotation(size_t row) const {
    return {&name_, "$.annotations", row, -1, std::nullopt, std::nullopt};
  }
  [[nodiscard]] std::vector<store::Cursor> annotation_records(const store::Value& image_id) const;

 private:
  std::shared_ptr<const store::Store> store_;
  Tables tables_;
  std::optional<RecordsById> annotations_;
  Labels labels_;
  std::string name_;
};

}  // namespace onecopy::pipeline
