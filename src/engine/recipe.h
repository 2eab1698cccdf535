#pragma once

#include <algorithm>
#include <memory>
#include <vector>

#include "engine/views.h"
#include "image/label_colors.h"
#include "render/image_file.h"
#include "transforms/sampler.h"

namespace onecopy::pipeline {

// Samples come from a dataset.
struct Dataset {
  std::shared_ptr<const RecordSource> source;
  Views views;
  ImageOrigin origin;
  bool has_label_maps = false;
  image::LabelColors label_colors;
};

// A part is one of a recipe's datasets. Their rows are numbered end to end.
struct Part {
  template <typename Label>
  [[nodiscard]] Label label_of(Label own) const {
    return size_t(own) < labels.size() ? labels[own] : own;
  }

  Dataset dataset;
  WantedLabels wanted;  // in terms of the dataset's own labels
  uint32_t first_row = 0;
  std::vector<uint32_t> labels = {};  // maps its labels to the recipe's; empty if they are the same
};

// A recipe holds all that a batch depends on, but for its epoch and its samples.
struct Recipe {
  [[nodiscard]] const Part& part_with(uint32_t row) const {
    return *std::prev(std::ranges::upper_bound(parts, row, {}, &Part::first_row));
  }
  // These two are the same in every part.
  [[nodiscard]] size_t view_count() const { return parts[0].dataset.views.count; }
  [[nodiscard]] bool has_label_maps() const { return parts[0].dataset.has_label_maps; }

  std::vector<Part> parts;
  Conventions conventions;
  Transforms transforms;
  bool mixes = false;  // whether any transform mixes images
  image::Format format;
  image::Size pad_multiple{1, 1};
  uint64_t seed = 0;
  bool skips_bad_records = false;
  bool packs_masks = false;  // whether bit masks have eight pixels to a byte
  bool is_ragged = false;    // each image lies unpadded at the start of its place in the batch
  // If there are any, the high half of a sample's key says which of these its draws follow.
  std::vector<std::vector<double>> scripts = {};
};

}  // namespace onecopy::pipeline
