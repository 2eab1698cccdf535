#pragma once

#include <optional>
#include <string>
#include <vector>

#include "image/decode.h"
#include "os/error.h"
#include "pipeline/order.h"
#include "pipeline/recipe.h"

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

// One image on its way into a batch, in three steps: the batch's size depends on every image's, and
// must be known before any pixel is written. No step throws: each sets `error`.
struct Frame {
  // Reads the file and its headers. This is the step that may wait for the storage.
  void read(const Recipe& recipe) noexcept;
  // Reads the annotations, and draws the transforms. The later frames of a sample follow its `first`.
  void plan(const Recipe& recipe, uint64_t epoch, const Frame& first) noexcept;
  // Decodes and resizes into `pixels`, and makes the labels.
  void draw(const Recipe& recipe, Canvas& canvas, uint8_t* pixels, image::Size padded) noexcept;

  Key key = 0;  // its sample's
  uint32_t row = 0;
  std::string path;
  Buffer file;
  image::ImageInfo info;
  std::optional<int64_t> label;  // of the whole image
  std::vector<Annotation> annotations;
  Draws draws;
  size_t mask_bytes = 0;  // what `masks` needs room for, once planned
  uint8_t* masks = nullptr;
  Labels labels;
  Seconds seconds;
  std::optional<Error> error;
};

}  // namespace onecopy::pipeline
