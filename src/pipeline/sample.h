#pragma once

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "image/image.h"
#include "os/error.h"
#include "pipeline/coco_source.h"
#include "pipeline/geometry.h"

namespace onecopy::pipeline {

struct Recipe {
  std::shared_ptr<const CocoSource> source;
  std::string image_folder;
  bool apply_exif = true;
  std::vector<Transform> transforms;
  uint64_t seed = 0;
  int64_t first_label = 0;
};

// Pixel buffers that one thread reuses.
struct Canvas {
  image::Image decoded;
  image::Image upright;
};

// One image on its way into a batch, in two steps: the batch's size depends on every image's, and
// must be known before any pixel is written. Neither step throws: each sets `error`.
struct Sample {
  // Reads the file and its headers, and settles the geometry and the labels.
  void prepare(const Recipe& recipe, uint64_t epoch) noexcept;
  // Decodes, and resizes into this sample's place in the batch.
  void draw(const Recipe& recipe, Canvas& canvas, image::Planes target) noexcept;

  uint32_t row = 0;
  std::string path;
  Buffer file;
  int orientation = 1;
  Geometry geometry;
  std::vector<std::array<float, 4>> boxes;
  std::vector<int64_t> labels;
  size_t empty_boxes = 0;
  std::optional<Error> error;
};

}  // namespace onecopy::pipeline
