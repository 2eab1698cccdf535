// The reader reads and judges one annotation. Validating, making a batch, `check` and `show` all do it here.
#pragma once

#include <optional>
#include <vector>

#include "records/shapes.h"
#include "records/source.h"

namespace onecopy::pipeline {

enum class MaskForm : uint8_t { kNone, kBits, kPolygons, kOverlap };

// What is not wanted is not judged either.
struct WantedLabels {
  // Returns where each of a label's keypoints goes on a flip. One list alone stands for every label.
  [[nodiscard]] std::span<const uint32_t> mirror_of(uint32_t label) const;

  int64_t first_label = 0;
  bool crowds = false;
  MaskForm masks = MaskForm::kNone;
  bool oriented_boxes = false;
  size_t keypoint_count = 0;  // the most of any label; 0 if none are wanted
  std::vector<std::vector<uint32_t>> mirrors;
  double keypoint_shift = 0;  // COCO names a pixel, whose centre is half a pixel further
  // `check` and `show` set this to read whatever is given, go on after a fault, and make remarks.
  bool inspects = false;
  bool reads_masks = false;  // where there are any, for a transform's sake
  // Ultralytics gives each polygon this many points, clamps them in place of cutting it, and draws the pixels
  // that they touch. 0 turns all that off.
  size_t outline_points = 0;
  int mask_ratio = 1;  // of kOverlap
  // mmdetection keeps an instance that has no area, until a crop, a warp or a mix leaves its box outside.
  // Only those and resizes clip a box, and each step rounds it to floats.
  bool follows_mmdet = false;
  // Older releases of Ultralytics clamp an oriented box's outline as any other, so that a cut may turn it.
  bool clamps_oriented_boxes = false;
  bool follows_detectron2 = false;  // see transforms/detectron2.h
};

// These say which of an annotation's numbers were all written as integers.
struct InIntegers {
  bool box = false;
  bool polygons = false;
};

// A spoiled annotation still has the parts that could be read.
struct Annotation {
  bool is_spoiled = false;
  bool is_crowd = false;
  std::optional<Box> box;
  std::optional<uint32_t> label;
  Segmentation segmentation;
  std::vector<double> keypoints;
  std::optional<Corners> oriented_box;
  InIntegers integers;
};

class AnnotationReader {
 public:
  // All three must outlive the reader.
  AnnotationReader(const RecordSource& source, const WantedLabels& wanted, FaultSink& sink)
      : source_(source), wanted_(wanted), sink_(sink) {}

  // `size` is its image's, if that is known. Of a crowd that is not wanted, nothing more is read.
  Annotation read(const store::Value& record, const Place& place, std::optional<image::Size> size);
  [[nodiscard]] bool is_wanted(const Annotation& annotation) const {
    return !annotation.is_spoiled && (wanted_.crowds || !annotation.is_crowd);
  }

 private:
  bool read_crowd(const Found& given, const Place& place);
  [[nodiscard]] uint32_t read_label(const Found& category, const Place& place) const;
  Segmentation read_segmentation(const Found& given, const Place& place, std::optional<image::Size> size);

  const RecordSource& source_;
  const WantedLabels& wanted_;
  FaultSink& sink_;
  ShapeReader shapes_;
};

}  // namespace onecopy::pipeline
