#pragma once

#include "image/fallback.h"

namespace onecopy::bindings {

// Decodes with Pillow, through the module onecopy._images.fallback.
const image::FallbackDecoder& pillow_decoder();

}  // namespace onecopy::bindings
