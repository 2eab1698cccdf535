// A finished picture's pixels, into its part of a batch.
#pragma once

#include "render/renderer.h"
#include "transforms/picture.h"

namespace onecopy::pipeline {

// Both write all of `padded`.
void write_image(const Picture& picture, Renderer& renderer, const image::Format& format, uint8_t* out,
                 image::Size padded);
void write_label_map(const Picture& picture, Renderer& renderer, uint8_t* out, image::Size padded);

}  // namespace onecopy::pipeline
