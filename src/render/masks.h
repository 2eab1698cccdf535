// Instances' masks are painted here, in the forms that a batch has.
#pragma once

#include "render/workspace.h"
#include "transforms/picture.h"

namespace onecopy::pipeline {

// Polygons are drawn after the picture's geometry, as in detectron2. With OpenCV's interpolation they are
// drawn before, and resized like runs, as in mmdetection.
class MaskPainter {
 public:
  MaskPainter(const Picture& picture, Workspace& workspace) : picture_(picture), workspace_(workspace) {}

  // These paint a mask at the picture's size, and return false if it is empty.
  bool paint(const Instance& instance, uint8_t* out);
  bool paint_packed(const Instance& instance, uint8_t* out);

 private:
  // `out` is zeros.
  bool add(const Instance& instance, uint8_t* out);
  bool resample(const image::Mask& mask, uint8_t* out);

  const Picture& picture_;
  Workspace& workspace_;
  std::vector<int> columns_;
  std::vector<int> rows_;
  bool is_unpacked_clear_ = false;
};

// Tells whether the mask has any ones. The instance must still be as its record has it.
bool covers_a_pixel(const Instance& instance, image::Size size);

// Paints Ultralytics' overlapping masks, for a flattened picture. It sorts the instances, the largest first,
// and writes each one's position, counted from 1, over those before it. The map is smaller by the wanted
// `mask_ratio`.
void paint_instance_map(Picture& picture, Workspace& workspace, int32_t* map, size_t stride);

}  // namespace onecopy::pipeline
