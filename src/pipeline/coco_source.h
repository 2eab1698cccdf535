#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/image.h"
#include "pipeline/geometry.h"
#include "store/reader.h"
#include "store/value.h"

namespace onecopy::pipeline {

// A list of records that is indexed on an id. Tools disagree on how to write ids, even within one
// file, so here 7 and "7" are the same id.
class RecordsById {
 public:
  RecordsById(const store::Store& store, uint32_t table, std::string_view field)
      : store_(store), table_(table), index_(store.index(table, field)) {}

  [[nodiscard]] size_t size() const { return store_.row_count(table_); }
  [[nodiscard]] store::Value at(size_t row) const { return store::Value(store_.row(table_, row)); }
  [[nodiscard]] std::vector<store::Cursor> at(std::span<const uint32_t> rows) const {
    return store_.rows(table_, rows);
  }
  // In file order. The result may point into `scratch`.
  std::span<const uint32_t> find(const store::Value& id, std::vector<uint32_t>& scratch) const;

 private:
  const store::Store& store_;
  uint32_t table_;
  store::Index index_;
};

struct ImageRecord {
  store::Value id;
  std::string file_name;
  std::optional<image::Size> size;
};

struct Instance {
  Box box;
  uint32_t label;
};

// What a pass over the whole file found.
struct Survey {
  std::vector<bool> is_portrait;
  size_t orphans = 0;  // annotations of no image
  size_t first_orphan = 0;
};

// The images and boxes of an imported COCO file, read in place. A record that makes no sense
// throws, with its JSON path. Any number of threads may read at once.
class CocoSource {
 public:
  struct Tables {
    uint32_t images;
    std::optional<uint32_t> annotations;
    std::optional<uint32_t> categories;
  };

  // `labels` has one entry for each row of the categories; `name` is the file's, for messages.
  CocoSource(std::shared_ptr<const store::Store> store, const Tables& tables, std::vector<uint32_t> labels,
             std::string name);

  [[nodiscard]] size_t size() const { return images_.size(); }
  [[nodiscard]] const std::string& name() const { return name_; }
  [[nodiscard]] store::Value image_record(size_t row) const { return images_.at(row); }
  [[nodiscard]] store::Value image_id(size_t row) const;
  [[nodiscard]] ImageRecord image(size_t row) const;
  [[nodiscard]] std::vector<store::Cursor> annotation_records(const store::Value& image_id) const;
  // Crowds are left out.
  [[nodiscard]] std::vector<Instance> instances(const ImageRecord& image) const;

  // Reads every record, so that a bad one is an error now and not hours into training.
  [[nodiscard]] Survey survey() const;

 private:
  struct Annotation {
    store::Value image_id;
    std::optional<Instance> instance;
  };
  [[nodiscard]] Annotation annotation(size_t row) const;
  [[nodiscard]] Box read_box(size_t row, const std::optional<store::Value>& bbox) const;
  [[noreturn]] void refuse(const char* list, size_t row, const char* field, const char* expected,
                           const std::optional<store::Value>& found, const char* fix) const;

  std::shared_ptr<const store::Store> store_;
  RecordsById images_;
  std::optional<RecordsById> annotations_;
  std::optional<RecordsById> categories_;
  std::vector<uint32_t> labels_;
  std::string name_;
};

}  // namespace onecopy::pipeline
