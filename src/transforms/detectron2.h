// These functions move an instance's labels as detectron2 does.
#pragma once

#include "transforms/instance.h"

namespace onecopy::pipeline {

// Moves the box, the polygons and the keypoints, but does not renumber the keypoints. Returns false if
// nothing of the box is left in the image.
//
// A crop cuts polygons, and nothing else: a box that reaches past the image also covers the fill that comes
// there. What was written in integers loses its fractions at each resize.
bool follow_as_detectron2(Instance& instance, const Geometry& geometry);

}  // namespace onecopy::pipeline
