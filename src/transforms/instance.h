// An instance holds one object's labels, and moves them with each kind of transform.
#pragma once

#include "plan/layer.h"
#include "records/annotation.h"
#include "transforms/geometry.h"

namespace onecopy::pipeline {

struct Keypoint {
  image::Point at{};
  double visibility = 0;  // 0 if it is not labelled, or has left the image
};

// The functions move all but `mask`, which is a layer and goes the way of the pixels.
struct Instance {
  // Makes an instance of a sound annotation. `size` is its image's.
  static Instance of(Annotation annotation, image::Size size, const WantedLabels& wanted);

  // Returns false if nothing is left. Only the geometry's crops clip it.
  bool follow(const Geometry& geometry, const WantedLabels& wanted);
  // The box becomes the extent of its corners. Returns false if a perspective takes a part of it past the
  // horizon.
  bool follow(const image::Matrix& matrix, const WantedLabels& wanted);
  // Returns false if nothing is left.
  bool clip(image::Rect rect, const WantedLabels& wanted);
  // Clips as clip() does, and shrinks the box to what is left of the polygons.
  bool clip_tightly(image::Rect rect, const WantedLabels& wanted);

  // Ultralytics moves an oriented box as a polygon, which it trims to the image.
  [[nodiscard]] bool is_outlined_box(const WantedLabels& wanted) const {
    return wanted.outline_points != 0 && wanted.oriented_boxes && !polygons.empty();
  }

  Box box{};
  uint32_t label = 0;
  bool is_crowd = false;
  std::vector<image::Polygon> polygons;
  LayerPtr mask;  // in place of polygons
  std::vector<Keypoint> keypoints;
  std::optional<Corners> oriented_box;  // never clipped, since that would change its shape
  InIntegers integers;
  double area_before_warp = 0;  // of its box, for the warp that is under way

 private:
  [[nodiscard]] bool keeps_angle(const WantedLabels& wanted) const {
    return is_outlined_box(wanted) && !wanted.clamps_oriented_boxes;
  }
  void mirror_keypoints(const WantedLabels& wanted);
  void clamp_polygons(const Box& bounds, size_t points);
};

// Returns the pixels of an image of `size` outside which the instance's mask has nothing.
image::Rect reach_of(const Instance& instance, image::Size size);

}  // namespace onecopy::pipeline
