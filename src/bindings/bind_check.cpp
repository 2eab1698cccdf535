#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/string_view.h>
#include <nanobind/stl/tuple.h>
#include <nanobind/stl/vector.h>

#include "bindings/table.h"
#include "check/rle.h"
#include "check/shapes.h"
#include "image/decode.h"

namespace onecopy::bindings {

void bind_check(nb::module_& module) {
  using namespace nb::literals;
  module.def("decode_counts", checks::decode_counts);
  module.def(
      "check_shapes",
      [](const Table& annotations, std::optional<uint64_t> images) {
        return checks::check_shapes(*annotations.decoder()->store(), annotations.number(), images);
      },
      "annotations"_a, "images"_a.none());
  // Decodes all of it, and returns its stored width and height, and its EXIF orientation.
  module.def("inspect_image", [](const nb::bytes& file) {
    const Bytes content = as_bytes({file.c_str(), file.size()});
    const nb::gil_scoped_release release;
    static thread_local image::Image pixels;
    const image::ImageInfo info = image::probe(content);
    image::decode(content, pixels);
    return std::tuple(info.size.width, info.size.height, info.orientation);
  });
}

}  // namespace onecopy::bindings
