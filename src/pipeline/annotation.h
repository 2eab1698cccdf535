// One annotation's members, checked as they are read.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "pipeline/geometry.h"
#include "store/value.h"

namespace onecopy::pipeline {

// Where a record is, for messages.
struct Place {
  const std::string* file;
  const char* list;
  size_t row;
  int annotation = -1;  // within that record

  [[nodiscard]] std::string path() const;
  [[noreturn]] void refuse(const char* field, const std::string& expected, const std::string& found,
                           const char* fix) const;
  [[noreturn]] void refuse(const char* field, const std::string& expected,
                           const std::optional<store::Value>& found, const char* fix) const;
};

Box read_box(const std::optional<store::Value>& bbox, const Place& place);

// Polygons, or else runs.
struct Segmentation {
  std::vector<image::Polygon> polygons;  // those with under three corners are left out
  std::vector<int64_t> runs;
};

struct Annotation {
  // Runs must be of an image of `size`, where that is known.
  [[nodiscard]] Segmentation read_segmentation(std::optional<image::Size> size) const;
  // Nothing, or x, y and visibility of each of `count` keypoints.
  [[nodiscard]] std::vector<double> read_keypoints(size_t count) const;

  Place place;
  Box box;
  uint32_t label;
  bool is_crowd;
  std::optional<store::Value> segmentation;
  std::optional<store::Value> keypoints;
};

}  // namespace onecopy::pipeline
