#include "bindings/pillow_decoder.h"

#include "bindings/gil.h"
#include "bindings/python_calls.h"

namespace onecopy::bindings {
namespace {

using image::ImageInfo;
using image::PixelKind;

template <typename... Arguments>
nb::object call_pillow(const char* name, const Arguments&... arguments) {
  return call_python(python_function("onecopy._images.fallback", name), arguments...);
}

// Of a tuple that starts with a width and a height.
image::Size size_in(const nb::object& result) {
  // A header can claim more than an int64_t holds.
  const auto side = [&](int index) { return int64_t(std::min(nb::cast<double>(result[index]), 1e18)); };
  return image::checked_size(side(0), side(1));
}

ImageInfo probe_with(const char* name, Bytes argument) {
  ImageInfo info;
  run_with_gil(Fault::kBadImage, [&] {
    const nb::object header = call_pillow(name, to_bytes(argument));
    info = {size_in(header), nb::cast<int>(header[2]), nb::cast<nb::str>(header[3]).c_str()};
  });
  return info;
}

class PillowDecoder : public image::FallbackDecoder {
 public:
  [[nodiscard]] ImageInfo probe(Bytes file) const override { return probe_with("probe", file); }

  [[nodiscard]] ImageInfo probe_file(const std::string& path) const override {
    return probe_with("probe_file", as_bytes(path));
  }

  PixelKind decode(Bytes file, image::Purpose purpose, image::Image& image) const override {
    PixelKind kind = PixelKind::kRgb;
    run_with_gil(Fault::kBadImage, [&] {
      const nb::object decoded =
          call_pillow("decode", to_bytes(file), nb::bool_(purpose == image::Purpose::kLabelMap));
      const auto mode = nb::cast<nb::str>(decoded[2]);
      const auto pixels = nb::cast<nb::bytes>(decoded[3]);
      if (mode.c_str() == std::string_view("L")) kind = PixelKind::kGrey;
      if (mode.c_str() == std::string_view("P")) kind = PixelKind::kPalette;
      image.resize(size_in(decoded), kind == PixelKind::kRgb ? 3 : 1);
      if (pixels.size() != image.bytes()) throw std::logic_error("Pillow's pixels do not fit their size");
      std::memcpy(image.row(0), pixels.data(), pixels.size());
    });
    return kind;
  }
};

}  // namespace

const image::FallbackDecoder& pillow_decoder() {
  // Never destroyed: threads may outlive static objects.
  static const auto* const decoder = new PillowDecoder;
  return *decoder;
}

}  // namespace onecopy::bindings
