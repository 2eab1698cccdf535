#pragma once

#include "records/source.h"
#include "transforms/geometry.h"

namespace onecopy::pipeline {

// What losses leave out. Fill and padding have it.
inline constexpr uint8_t kIgnoredLabel = 255;

// Takes one channel of labels through the geometry, by nearest pixel, and writes all of `padded`.
void render_label_map(const image::View& labels, LabelRule rule, const Geometry& geometry,
                      image::Interpolation interpolation, uint8_t* out, image::Size padded);

}  // namespace onecopy::pipeline
