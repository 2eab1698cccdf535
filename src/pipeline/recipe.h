#pragma once

#include <memory>
#include <string>
#include <vector>

#include "pipeline/labels.h"
#include "pipeline/transforms.h"
#include "pipeline/views.h"

namespace onecopy::pipeline {

// Where the samples come from.
struct Dataset {
  std::shared_ptr<const Source> source;
  Views views;
  std::string image_folder;
  bool apply_exif = true;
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
};

}  // namespace onecopy::pipeline
