#pragma once

#include "transforms/geometry.h"

namespace onecopy::pipeline {

// What losses leave out. Fill and padding have it.
inline constexpr uint8_t kIgnoredLabel = 255;

// Takes one channel of labels through the geometry, by nearest pixel, and writes all of `padded`.
// With `reduces_zero_label`, 0 is ignored and the other labels are one lower, as in mmsegmentation.
void render_label_map(const image::View& labels, bool reduces_zero_label, const Geometry& geometry,
                      image::Interpolation interpolation, uint8_t* out, image::Size padded);

}  // namespace onecopy::pipeline
