#pragma once

#include <nanobind/stl/array.h>

#include "bindings/bindings.h"
#include "image/label_colors.h"

namespace onecopy::bindings {

// From {(red, green, blue): label, value: label}.
inline image::LabelColors to_label_colors(const nb::dict& labels) {
  image::LabelColors colors;
  for (const auto [key, label] : labels) {
    if (nb::isinstance<nb::int_>(key)) {
      colors.add_value(nb::cast<uint8_t>(key), nb::cast<uint8_t>(label));
    } else {
      colors.add(nb::cast<image::Rgb>(key), nb::cast<uint8_t>(label));
    }
  }
  return colors;
}

}  // namespace onecopy::bindings
