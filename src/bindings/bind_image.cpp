#include <nanobind/stl/tuple.h>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "image/decode.h"
#include "image/resize.h"

namespace onecopy::bindings {
namespace {

using namespace image;
using Content = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;

// From the file at `path`, if there is one.
nb::object decoded(Bytes content, const std::optional<std::string>& path, bool apply_exif, bool bgr) {
  const auto decoder = std::make_shared<image::Decoder>();
  View view;
  {
    const WithoutGil released;
    Buffer file;
    if (path) {
      read_image_file(*path, file);
      content = file.bytes();
    }
    ImageInfo info = probe(content);
    if (!apply_exif) info.orientation = 1;
    view = decoder->decode(content, info);
    auto* pixels = const_cast<uint8_t*>(view.data);
    for (size_t at = 0; bgr && at < view.size.pixels() * 3; at += 3) std::swap(pixels[at], pixels[at + 2]);
  }
  return array_over(const_cast<uint8_t*>(view.data), {size_t(view.size.height), size_t(view.size.width), 3},
                    decoder);
}

// Both are (height, width, channels), with 1 or 3 channels. The source's rows may have gaps between them.
void resize_array(const nb::ndarray<const uint8_t, nb::ndim<3>>& source,
                  const nb::ndarray<uint8_t, nb::ndim<3>, nb::c_contig>& target, bool is_opencv) {
  const WithoutGil released;
  const Size from = checked_size(int64_t(source.shape(1)), int64_t(source.shape(0)));
  const Size to = checked_size(int64_t(target.shape(1)), int64_t(target.shape(0)));
  const Interpolation interpolation = is_opencv ? Interpolation::kOpenCv : Interpolation::kPillow;
  const Filter x(Stretch::of(from.width, to.width), {0, to.width}, false, interpolation);
  const Filter y(Stretch::of(from.height, to.height), {0, to.height}, false, interpolation);
  const auto channels = int(source.shape(2));
  const View view{source.data(), from, size_t(source.stride(0)), channels};
  resize(view.part({x.used, y.used}), x, y,
         Target::whole(target.data(), {.channels_last = true, .channels = channels}, to));
}

// Decodes all of it, and returns its stored width and height, and its EXIF orientation.
std::tuple<int, int, int> inspect(const nb::bytes& file) {
  const Bytes content = as_bytes({file.c_str(), file.size()});
  const WithoutGil released;
  static thread_local image::Decoder decoder;
  const ImageInfo info = probe(content);
  decoder.decode(content, {info.size});
  return {info.size.width, info.size.height, info.orientation};
}

}  // namespace

void bind_image(nb::module_& module) {
  module.attr("MAX_SIDE") = kMaxSide;
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.def("simd_level", simd_level);
  module.def("inspect_image", inspect);
  module.def("resize", resize_array);
  module.def("decode_bytes", [](const Content& content, bool apply_exif, bool bgr) {
    return decoded({content.data(), content.size()}, std::nullopt, apply_exif, bgr);
  });
  module.def("decode_file", [](const nb::bytes& path, bool apply_exif, bool bgr) {
    return decoded({}, to_string(path), apply_exif, bgr);
  });
}

}  // namespace onecopy::bindings
