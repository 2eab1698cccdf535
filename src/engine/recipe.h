#pragma once

#include <memory>
#include <string>
#include <vector>

#include "engine/views.h"
#include "image/label_colors.h"
#include "render/labels.h"
#include "transforms/transforms.h"

namespace onecopy::pipeline {

// Where the samples come from.
struct Dataset {
  std::shared_ptr<const Source> source;
  Views views;
  std::string image_folder;
  bool apply_exif = true;
  bool has_label_maps = false;
  image::LabelColors label_colors;
};

// All that a batch depends on, but for its epoch and its samples.
struct Recipe {
  Dataset dataset;
  WantedLabels wanted;
  std::vector<Transform> transforms;
  image::Interpolation interpolation = image::Interpolation::kPillow;
  image::Format format;
  image::Rgb fill{};
  int pad_multiple = 1;
  uint64_t seed = 0;
  bool skips_bad_records = false;
};

}  // namespace onecopy::pipeline
