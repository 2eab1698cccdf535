#pragma once

#include <nanobind/stl/array.h>

#include "bindings/bindings.h"
#include "image/label_colors.h"

namespace onecopy::bindings {

// From {(red, green, blue): label}.
inline image::LabelColors to_label_colors(const nb::dict& labels) {
  image::LabelColors colors;
  for (const auto [color, label] : labels) colors.add(nb::cast<image::Rgb>(color), nb::cast<uint8_t>(label));
  return colors;
}

}  // namespace onecopy::bindings
