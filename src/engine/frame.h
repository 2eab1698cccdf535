#pragma once

#include <optional>
#include <string>
#include <vector>

#include "engine/order.h"
#include "engine/recipe.h"
#include "image/decode.h"
#include "os/error.h"

namespace onecopy::pipeline {

// Pixel buffers that one thread reuses.
struct Canvas {
  image::Decoder decoder;
  image::Image surrounded;
};

// By stage, on the clock.
struct Seconds {
  double read = 0;
  double decode = 0;
  double transform = 0;
  double labels = 0;
};

// A file that was read, and its header.
struct ImageFile {
  std::string path;
  Buffer content;
  image::ImageInfo info;
};

// A frame's part of its batch's memory.
struct Slot {
  uint8_t* pixels;
  uint8_t* label_map;
  image::Size padded;
};

// One image on its way into a batch, in three steps: the batch's size depends on every image's, and
// must be known before any pixel is written. No step throws: each sets `error`.
struct Frame {
  // Reads the files and their headers. This is the step that may wait for the storage.
  void read(const Recipe& recipe) noexcept;
  // Reads the annotations, and samples the transforms. The later frames of a sample follow its `first`.
  void plan(const Recipe& recipe, uint64_t epoch, const Frame& first) noexcept;
  // Decodes and resizes into `slot`, and makes the labels.
  void render(const Recipe& recipe, Canvas& canvas, const Slot& slot) noexcept;

  Key key = 0;  // its sample's
  uint32_t row = 0;
  ImageFile image;
  ImageFile label_map;
  LabelRule label_rule = LabelRule::kAsStored;
  std::optional<int64_t> label;  // of the whole image
  std::vector<Annotation> annotations;
  SampledParams params;
  size_t mask_bytes = 0;  // what `masks` needs room for, once planned
  uint8_t* masks = nullptr;
  Labels labels;
  Seconds seconds;
  size_t bad_annotations = 0;  // that were skipped
  std::string first_bad_annotation;
  std::string damage;  // of a file that was decoded all the same
  std::optional<Error> error;
};

}  // namespace onecopy::pipeline
