// A picture's labels are brought into a batch's form here. That happens on the CPU, whatever the backend.
#pragma once

#include <array>
#include <vector>

#include "render/workspace.h"
#include "transforms/picture.h"

namespace onecopy::pipeline {

// This says where the masks go, by the form that is wanted.
struct MaskMemory {
  uint8_t* bits;          // room for one of the picture's size, for each instance whose box is left
  int32_t* instance_map;  // zeros
  size_t map_stride;
  bool is_packed = false;
};

// A packed row has its first pixel in the highest bit, as NumPy's packbits has.
inline size_t mask_row_bytes(int width, bool is_packed) { return is_packed ? size_t(width + 7) / 8 : width; }

struct Labels {
  // Takes the picture's instances, and counts in its losses those that are left out.
  void make(Picture& picture, Workspace& workspace, const MaskMemory& memory);
  // Adds all but the bit mask of an instance that is in its final place. It takes the instance's polygons.
  void add(Instance& instance, image::Size size, const WantedLabels& wanted);

  std::vector<std::array<float, 4>> boxes;
  std::vector<int64_t> labels;
  std::vector<uint8_t> crowds;
  std::vector<float> keypoints;
  std::vector<float> oriented_boxes;
  std::vector<std::vector<image::Polygon>> polygons;
};

}  // namespace onecopy::pipeline
