#pragma once

#include <optional>
#include <string>
#include <variant>
#include <vector>

#include "engine/batch.h"

namespace onecopy::pipeline {

// Other forms of the labels, which some frameworks take. The threads make them, so that the trainer need not.
struct Extras {
  // Whose width and height `relative_boxes` and `relative_keypoints` are shares of.
  enum class RelativeTo : uint8_t { kNothing, kImage, kPadded };

  RelativeTo relative_to = RelativeTo::kNothing;
  bool class_maps = false;     // also asks for `byte_maps`, unless `collates_maps`
  bool collates_maps = false;  // `instance_maps` get the type that Ultralytics' collate_fn gives them
  size_t class_count = 0;      // the length of a row of `soft_labels`
};

// A large array's memory, from BatchMemory. `data` is null if the batch has no such array, or an empty one.
struct Block {
  std::shared_ptr<uint8_t> data;
  size_t size = 0;
};

// What the threads counted and timed while they made a batch.
struct Totals {
  Losses losses;
  size_t bad_annotations = 0;
  std::string bad_annotation;  // the message for one of them
  size_t decoded = 0;          // images that did not come from the pixel cache
  Seconds seconds;
};

// The parameters that were drawn for an image. Only tests ask for them.
struct DrawnParameters {
  std::vector<GeometryStep> steps;
  std::vector<Draw> draws;
  std::optional<image::Distortion> distortion;
};

// A batch of N images with K instances in all, as whole arrays. It refers to nothing of the engine's.
// A sample of which an image failed is left out, and has an entry in `failures` instead.
struct FinishedBatch {
  // An image's id, if it is a plain integer or a string. Any other must be read from its record.
  using Id = std::variant<std::monostate, int64_t, std::string>;
  enum class MapType : uint8_t { kUint8, kInt32, kFloat32 };

  // Takes all that a rendered batch has. Throws if there is no memory for the maps.
  static FinishedBatch of(Batch& batch, const Extras& extras, BatchMemory& memory);

  std::vector<Error> failures;
  std::vector<std::pair<size_t, std::string>> damage;  // of images that were decoded all the same
  Totals totals;

  // These have an entry for each image.
  std::vector<int64_t> places;  // among the images that were submitted
  std::vector<int64_t> rows;
  std::vector<Id> ids;
  std::vector<std::array<int64_t, 2>> sizes;  // height and width
  std::vector<std::array<int64_t, 2>> original_sizes;
  std::vector<std::array<double, 9>> matrices;
  std::vector<std::array<double, 2>> scales;
  std::vector<uint8_t> flips;
  std::vector<uint8_t> size_crops;
  std::string paths;                 // each ends with a zero byte
  std::vector<int64_t> mask_starts;  // in `masks`
  std::vector<DrawnParameters> parameters;
  bool knows_matrices = true;  // false if some step did not say how it moves pixels
  bool is_uniform = true;      // whether every image has the padded size

  // Classification has these instead of instances.
  std::vector<int64_t> image_labels;
  std::vector<float> soft_labels;         // only if the recipe mixes
  std::optional<int64_t> unlisted_label;  // one that `soft_labels` has no room for

  // Image i has the instances from offsets[i] up to offsets[i + 1].
  std::vector<int64_t> offsets{0};
  std::vector<int64_t> image_numbers;
  std::vector<std::array<float, 4>> boxes;
  std::vector<std::array<float, 4>> relative_boxes;  // centres and sides
  std::vector<int64_t> labels;
  std::vector<uint8_t> crowds;
  std::vector<float> keypoints;
  std::vector<float> relative_keypoints;
  std::vector<float> oriented_boxes;
  // In the same way, an instance has a range of polygons, and a polygon has a range of coordinates.
  std::vector<int64_t> polygon_offsets{0};
  std::vector<int64_t> coordinate_offsets{0};
  std::vector<double> coordinates;

  image::Size padded;
  Block pixels;
  // If this is set, the pixels lie on the GPU, and are complete once it has happened.
  std::shared_ptr<const cuda::Event> rendered_on_gpu;
  Block masks;
  Block label_maps;
  image::Size map_size;  // of the next three blocks
  Block instance_maps;
  MapType instance_map_type = MapType::kInt32;
  Block byte_maps;   // the same in uint8, if they fit
  Block class_maps;  // float32: each pixel's class, as in Ultralytics' sem_masks
};

}  // namespace onecopy::pipeline
