#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "pipeline/annotation.h"
#include "pipeline/records_by_id.h"

namespace onecopy::pipeline {

struct ImageRecord {
  store::Value id;
  std::string file_name;
  std::optional<image::Size> size;
  std::optional<int64_t> label;  // of the whole image
};

// The images and annotations of a store, read in place: an imported COCO file, or else a list of image
// records that each hold their "annotations". A record that makes no sense throws, with its path.
// Any number of threads may read at once.
class Source {
 public:
  struct Tables {
    uint32_t images;
    std::optional<uint32_t> annotations;
    bool is_nested = false;
  };
  // By the spelling of a category's id. Without them, the ids are the labels.
  using Labels = std::optional<std::unordered_map<std::string, uint32_t>>;

  // `name` is the file's, for messages.
  Source(std::shared_ptr<const store::Store> store, const Tables& tables, Labels labels, std::string name);

  [[nodiscard]] const store::Store& store() const { return *store_; }
  [[nodiscard]] const Tables& tables() const { return tables_; }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] size_t size() const { return store_->row_count(tables_.images); }

  [[nodiscard]] Place place_of_image(size_t row) const {
    return {&name_, tables_.is_nested ? "records" : "$.images", row};
  }
  [[nodiscard]] store::Value image_record(size_t row) const {
    return store::Value(store_->row(tables_.images, row));
  }
  [[nodiscard]] store::Value image_id(size_t row) const;
  [[nodiscard]] ImageRecord image(size_t row) const;

  // Of a COCO file only.
  [[nodiscard]] const std::optional<RecordsById>& annotation_list() const { return annotations_; }
  [[nodiscard]] Place place_of_annotation(size_t row) const { return {&name_, "$.annotations", row}; }
  [[nodiscard]] std::vector<store::Cursor> annotation_records(const store::Value& image_id) const;

  // A crowd that is not wanted is not judged either: it is empty.
  [[nodiscard]] std::optional<Annotation> annotation(const store::Value& record, const Place& place,
                                                     bool wants_crowds) const;
  [[nodiscard]] std::vector<Annotation> annotations(size_t row, bool wants_crowds) const;
  // Those of an image's annotations, crowds too, each once.
  [[nodiscard]] std::vector<uint32_t> distinct_labels(size_t row) const;

 private:
  [[nodiscard]] std::optional<uint32_t> label_of(const std::optional<store::Value>& category) const;
  template <typename Visit>
  void visit_annotations(size_t row, Visit visit) const;

  std::shared_ptr<const store::Store> store_;
  Tables tables_;
  std::optional<RecordsById> annotations_;
  Labels labels_;
  std::string name_;
};

// Throws unless it is a number or a string.
store::Value checked_id(const std::optional<store::Value>& id, const Place& place, const char* field,
                        const char* fix);

}  // namespace onecopy::pipeline
