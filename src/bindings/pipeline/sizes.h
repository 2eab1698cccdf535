// A size crosses from Python as (height, width).
#pragma once

#include <nanobind/stl/array.h>

#include "image/image.h"

template <>
struct nanobind::detail::type_caster<onecopy::image::Size> {
  NB_TYPE_CASTER(onecopy::image::Size, const_name("tuple[int, int]"))

  bool from_python(handle source, uint8_t flags, cleanup_list* cleanup) noexcept {
    make_caster<std::array<int, 2>> sides;
    if (!sides.from_python(source, flags, cleanup)) return false;
    value = {sides.value[1], sides.value[0]};
    return true;
  }
};
