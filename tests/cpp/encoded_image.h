#pragma once

#include <spng.h>

#include <cstdio>
#include <cstdlib>
#include <functional>
#include <random>
#include <string>

#include <jpeglib.h>

#include "image/image.h"

namespace onecopy::testing {

inline image::Image noise(image::Size size, std::mt19937& random) {
  image::Image image;
  image.resize(size);
  std::generate_n(image.row(0), size.pixels() * 3, [&] { return uint8_t(random()); });
  return image;
}

inline std::string take_malloced(void* data, size_t size) {
  std::string bytes(static_cast<char*>(data), size);
  std::free(data);
  return bytes;
}

inline std::string as_png(const image::Image& image) {
  spng_ctx* context = spng_ctx_new(SPNG_CTX_ENCODER);
  spng_set_option(context, SPNG_ENCODE_TO_BUFFER, 1);
  spng_ihdr header{
      uint32_t(image.size().width), uint32_t(image.size().height), 8, SPNG_COLOR_TYPE_TRUECOLOR, 0, 0, 0};
  spng_set_ihdr(context, &header);
  spng_encode_image(context, image.row(0), image.size().pixels() * 3, SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE);
  size_t size = 0;
  int status = 0;
  void* data = spng_get_png_buffer(context, &size, &status);
  spng_ctx_free(context);
  return take_malloced(data, size);
}

// This changes libjpeg's defaults, which are baseline 4:2:0.
using JpegSettings = std::function<void(jpeg_compress_struct&)>;

inline std::string as_jpeg(const image::Image& image, const JpegSettings& settings, Bytes exif = {}) {
  jpeg_compress_struct info{};
  jpeg_error_mgr errors{};
  info.err = jpeg_std_error(&errors);
  jpeg_create_compress(&info);
  unsigned char* data = nullptr;
  unsigned long size = 0;
  jpeg_mem_dest(&info, &data, &size);
  info.image_width = image.size().width;
  info.image_height = image.size().height;
  info.input_components = 3;
  info.in_color_space = JCS_RGB;
  jpeg_set_defaults(&info);
  settings(info);
  jpeg_start_compress(&info, TRUE);
  if (!exif.empty()) jpeg_write_marker(&info, JPEG_APP0 + 1, exif.data(), exif.size());
  for (int y = 0; y < image.size().height; ++y) {
    uint8_t* row = image.row(y);
    jpeg_write_scanlines(&info, &row, 1);
  }
  jpeg_finish_compress(&info);
  jpeg_destroy_compress(&info);
  return take_malloced(data, size);
}

// Progressive, with EXIF orientation 6.
inline std::string as_jpeg(const image::Image& image) {
  using std::string_view_literals::operator""sv;  // NOLINT(misc-unused-using-decls)
  const Bytes exif = as_bytes("Exif\0\0II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0"sv);
  return as_jpeg(image, [](jpeg_compress_struct& info) { jpeg_simple_progression(&info); }, exif);
}

}  // namespace onecopy::testing
