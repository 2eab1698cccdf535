#include <nanobind/stl/string.h>
#include <nanobind/stl/tuple.h>

#include <optional>

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/label_colors.h"
#include "bindings/pillow_decoder.h"
#include "bindings/storage.h"
#include "image/decode.h"
#include "image/paint.h"
#include "image/resize.h"
#include "transforms/geometry.h"

namespace onecopy::bindings {
namespace {

using namespace image;
using namespace nb::literals;
using Content = nb::ndarray<const uint8_t, nb::ndim<1>, nb::c_contig>;

ImageInfo probe_with_exif(Bytes content, bool apply_exif) {
  ImageInfo info = probe(content);
  if (!apply_exif) info.orientation = 1;
  return info;
}

void swap_red_and_blue(const View& view) {
  auto* pixels = const_cast<uint8_t*>(view.data);
  for (size_t at = 0; at < view.size.pixels() * 3; at += 3) std::swap(pixels[at], pixels[at + 2]);
}

// A file by its path, or else by its name in a storage.
struct NamedFile {
  void read(Buffer& content) const {
    if (storage == nullptr) return read_image_file(name, content);
    storage->storage->read(name, content, check_file_size);
  }

  std::string name;
  const HeldStorage* storage;
};

// The pixels and the decoder's warning: of the `named` file if there is one, or else of `content`.
std::tuple<nb::object, std::string> decoded(Bytes content, const std::optional<NamedFile>& named,
                                            bool apply_exif, bool bgr) {
  const auto decoder = std::make_shared<image::Decoder>();
  View pixels;
  {
    const WithoutGil released;
    Buffer file;
    if (named) {
      named->read(file);
      content = file.bytes();
    }
    pixels = decoder->decode(content, probe_with_exif(content, apply_exif));
    if (bgr) swap_red_and_blue(pixels);
  }
  const auto [width, height] = pixels.size;
  return {array_over(const_cast<uint8_t*>(pixels.data), {size_t(height), size_t(width), 3}, decoder),
          decoder->warning()};
}

nb::object decode_label_map(const nb::bytes& path, bool apply_exif, const nb::dict& labels_by_color,
                            const HeldStorage* storage) {
  const NamedFile named{to_string(path), storage};
  const LabelColors colors = to_label_colors(labels_by_color);
  const auto decoder = std::make_shared<image::Decoder>();
  View labels;
  {
    const WithoutGil released;
    Buffer file;
    named.read(file);
    labels = decoder->decode_label_map(file.bytes(), probe_with_exif(file.bytes(), apply_exif), colors);
  }
  const auto [width, height] = labels.size;
  return array_over(const_cast<uint8_t*>(labels.data), {size_t(height), size_t(width)}, decoder);
}

// Both are (height, width, channels), with 1 or 3 channels. The source's rows may have gaps between them.
void resize_array(const nb::ndarray<const uint8_t, nb::ndim<3>>& source,
                  const nb::ndarray<uint8_t, nb::ndim<3>, nb::c_contig>& target, bool is_opencv,
                  Resample resample) {
  const WithoutGil released;
  const Size from = checked_size(int64_t(source.shape(1)), int64_t(source.shape(0)));
  const Size to = checked_size(int64_t(target.shape(1)), int64_t(target.shape(0)));
  const Interpolation interpolation = is_opencv ? Interpolation::kOpenCv : Interpolation::kPillow;
  const auto channels = int(source.shape(2));
  const View view{source.data(), from, size_t(source.stride(0)), channels};
  if (is_nearest(resample)) {
    const auto nearest = [&](int input, int output) {
      pipeline::Axis axis(input);
      axis.resize(output);
      return axis.nearest(interpolation);
    };
    return pick(view, nearest(from.width, to.width), nearest(from.height, to.height), {},
                {target.data(), to, size_t(to.width) * channels, channels});
  }
  const Filter x(Stretch::of(from.width, to.width), {0, to.width}, false, interpolation, resample);
  const Filter y(Stretch::of(from.height, to.height), {0, to.height}, false, interpolation, resample);
  resize(view.part({x.used, y.used}), x, y,
         Target::whole(target.data(), {.channels_last = true, .channels = channels}, to));
}

struct Scratch {
  image::Decoder decoder;
  Buffer file;
};

// Python's thread keeps it. MinGW frees a thread_local's memory before it runs its destructor.
Scratch& scratch_of_this_thread() {
  const nb::handle state = PyThreadState_GetDict();
  const nb::str key("onecopy.scratch");
  if (!nb::borrow<nb::dict>(state).contains(key)) {
    state[key] = nb::capsule(std::make_unique<Scratch>().release(),
                             [](void* scratch) noexcept { delete static_cast<Scratch*>(scratch); });
  }
  return *static_cast<Scratch*>(nb::borrow<nb::capsule>(state[key]).data());
}

// The format, the stored width and height, the orientation and the decoder's warning, after decoding it all.
std::tuple<std::string, int, int, int, std::string> inspect_image(const nb::bytes& path,
                                                                  const HeldStorage* storage) {
  const NamedFile named{to_string(path), storage};
  auto& [decoder, file] = scratch_of_this_thread();
  const WithoutGil released;
  named.read(file);
  const ImageInfo info = probe(file.bytes());
  decoder.decode(file.bytes(), {info.size, 1});
  return {info.format, info.size.width, info.size.height, info.orientation, decoder.warning()};
}

}  // namespace

void bind_image(nb::module_& module) {
  set_fallback_decoder(pillow_decoder());
  module.attr("JPEG_LIBRARY") = jpeg_library_version();
  module.attr("MAX_SIDE") = kMaxSide;
  module.attr("MAX_PIXELS") = kMaxPixels;
  module.def("is_within_pixel_limit", is_within_pixel_limit);
  module.def("simd_level", simd_level);
  module.def("use_simd_level", use_simd_level);
  module.def("inspect_image", inspect_image, "name"_a, "storage"_a = nb::none());
  module.def("upright_size", [](const nb::bytes& path) {
    const Size size = probe_file(to_string(path)).upright_size();
    return std::tuple(size.height, size.width);
  });
  module.def("resize", resize_array);
  module.def("decode_bytes", [](const Content& content, bool apply_exif, bool bgr) {
    return decoded({content.data(), content.size()}, std::nullopt, apply_exif, bgr);
  });
  module.def(
      "decode_file",
      [](const nb::bytes& path, bool apply_exif, bool bgr, const HeldStorage* storage) {
        return decoded({}, NamedFile{to_string(path), storage}, apply_exif, bgr);
      },
      "name"_a, "apply_exif"_a, "bgr"_a, "storage"_a = nb::none());
  module.def("decode_label_map", decode_label_map, "name"_a, "apply_exif"_a, "labels_by_color"_a,
             "storage"_a = nb::none());
}

}  // namespace onecopy::bindings
