// These functions make the remarks of `onecopy check` on shapes that can be read. That covers all that a
// batch leaves out for having no area. `size` is the image's, if it is known.
#pragma once

#include "records/shapes.h"

namespace onecopy::pipeline {

void remark_on_box(const Box& box, std::optional<image::Size> size, const Place& place, FaultSink& sink);
void remark_on_mask(const Segmentation& mask, std::optional<image::Size> size, const Place& place,
                    FaultSink& sink);

}  // namespace onecopy::pipeline
