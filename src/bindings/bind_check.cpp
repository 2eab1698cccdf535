#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/vector.h>

#include "bindings/table.h"
#include "check/shapes.h"
#include "image/rle.h"

namespace onecopy::bindings {

void bind_check(nb::module_& module) {
  using namespace nb::literals;
  module.def("decode_counts", image::decode_counts);
  module.def(
      "check_shapes",
      [](const Table& annotations, std::optional<uint64_t> images) {
        return checks::check_shapes(*annotations.decoder()->store(), annotations.number(), images);
      },
      "annotations"_a, "images"_a.none());
}

}  // namespace onecopy::bindings
