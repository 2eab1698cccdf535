#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <vector>

// clang-format off: jerror.h needs jpeglib.h, which needs cstdio.
#include <jpeglib.h>
#include <jerror.h>
// clang-format on

#include "image/codecs.h"
#include "image/orientation.h"
#include "os/error.h"

namespace onecopy::image {
namespace {

// Each scan of a progressive file is a pass over the whole image, and real files have about ten.
constexpr int kMaxScans = 500;

class JpegReader {
 public:
  explicit JpegReader(Bytes file) : file_(file) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = limit_scans;
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Size read_header(bool keep_exif) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, file_.data(), file_.size());
      if (keep_exif) jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    });
    return checked_size(info_.image_width, info_.image_height);
  }

  [[nodiscard]] int orientation() const {
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes content(marker->data, marker->data_length);
      if (as_text(content).starts_with("Exif")) return exif_orientation(content);
    }
    return 1;
  }

  // Rows above the region still need their entropy decoding. Rows below it are never read.
  View read_pixels(Rect region, Image& image) {
    const bool is_cmyk = info_.num_components == 4;
    info_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    // Colour is interpolated between neighbours, so a cut changes the pixels next to it.
    constexpr int kMargin = 8;
    const Range columns =
        Range{region.x.begin - kMargin, region.x.end + kMargin}.within({0, int(info_.image_width)});
    JDIMENSION left = columns.begin;
    JDIMENSION width = columns.size();
    const JDIMENSION top = region.y.begin;
    const JDIMENSION bottom = region.y.end;
    guarded([&] {
      jpeg_start_decompress(&info_);
      if (width != info_.output_width) jpeg_crop_scanline(&info_, &left, &width);
      if (top != 0) jpeg_skip_scanlines(&info_, top);
    });
    image.resize({int(width), region.y.size()});
    std::vector<uint8_t> inks(is_cmyk ? size_t{width} * 4 : 0);
    std::vector<uint8_t*> rows(region.y.size());
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = is_cmyk ? inks.data() : image.row(int(y));
    guarded([&] {
      for (JDIMENSION y = top; y < bottom; y = info_.output_scanline) {
        jpeg_read_scanlines(&info_, &rows[y - top], is_cmyk ? 1 : bottom - y);
        if (is_cmyk) inks_to_rgb(inks, image.row(int(y - top)));
      }
      if (bottom == info_.output_height) jpeg_finish_decompress(&info_);
    });
    return image.view().part({region.x.moved(-int(left)), {0, region.y.size()}});
  }

 private:
  // As Pillow does it: inks are stored inverted, and no colour profile is applied.
  static void inks_to_rgb(Bytes inks, uint8_t* rgb) {
    for (size_t at = 0; at < inks.size(); at += 4) {
      const int white = inks[at + 3];
      for (size_t ink = 0; ink < 3; ++ink)
        *rgb++ = uint8_t(white - ((255 - inks[at + ink]) * white + 127) / 255);
    }
  }

  // libjpeg reports errors by a jump, so `calls` must create nothing that needs destroying.
  template <typename Calls>
  void guarded(Calls calls) {
    if (setjmp(jump_) != 0) fail(Fault::kBadImage, "the JPEG cannot be decoded (", message_.data(), ")");
    calls();
  }

  static JpegReader& owner(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  [[noreturn]] static void stop(j_common_ptr info) {
    info->err->format_message(info, owner(info).message_.data());
    std::longjmp(owner(info).jump_, 1);
  }

  // libjpeg only warns where it makes pixels up. These few warnings leave every pixel right.
  static void judge_warning(j_common_ptr info, int level) {
    constexpr std::array kHarmless = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                                      JWRN_NOT_SEQUENTIAL};
    if (level < 0 && std::ranges::find(kHarmless, info->err->msg_code) == kHarmless.end()) stop(info);
  }

  static void limit_scans(j_common_ptr info) {
    JpegReader& reader = owner(info);
    if (reader.info_.input_scan_number <= kMaxScans) return;
    std::snprintf(reader.message_.data(), reader.message_.size(), "more scans than the limit of %d",
                  kMaxScans);
    std::longjmp(reader.jump_, 1);
  }

  Bytes file_;
  jpeg_decompress_struct info_{};
  jpeg_error_mgr errors_{};
  jpeg_progress_mgr progress_{};
  std::jmp_buf jump_{};
  std::array<char, JMSG_LENGTH_MAX> message_{};
};

}  // namespace

ImageInfo probe_jpeg(Bytes file) {
  JpegReader reader(file);
  const Size size = reader.read_header(true);
  return {size, reader.orientation()};
}

View decode_jpeg(Bytes file, Rect region, Image& image) {
  JpegReader reader(file);
  reader.read_header(false);
  return reader.read_pixels(region, image);
}

}  // namespace onecopy::image
