#include <algorithm>
#include <array>
#include <csetjmp>
#include <cstdio>
#include <optional>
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

using std::string_view_literals::operator""sv;  // NOLINT(misc-unused-using-decls)

// A download that stopped early may be filled up with zeros, which libjpeg would decode as pixels. A few
// stay, since real data can end in some.
Bytes without_zero_padding(Bytes file) {
  constexpr size_t kZerosKept = 16;
  const size_t end = as_text(file).find_last_not_of('\0') + 1;
  return file.first(std::min(file.size(), end + kZerosKept));
}

class JpegReader {
 public:
  explicit JpegReader(Bytes file) : file_(without_zero_padding(file)) {
    info_.err = jpeg_std_error(&errors_);
    info_.client_data = this;
    errors_.error_exit = stop;
    errors_.emit_message = judge_warning;
    progress_.progress_monitor = limit_scans;
  }
  ~JpegReader() { jpeg_destroy_decompress(&info_); }
  JpegReader(const JpegReader&) = delete;
  JpegReader& operator=(const JpegReader&) = delete;

  Size read_header(bool keep_metadata) {
    guarded([&] {
      jpeg_create_decompress(&info_);
      info_.progress = &progress_;
      jpeg_mem_src(&info_, file_.data(), file_.size());
      if (keep_metadata) jpeg_save_markers(&info_, JPEG_APP0 + 1, 0xffff);
      jpeg_read_header(&info_, TRUE);
    });
    has_header_ = true;
    width_ = int(info_.image_width);
    return checked_size(info_.image_width, info_.image_height);
  }

  [[nodiscard]] Orientation orientation() const {
    const Bytes exif = marker_starting("Exif");
    // OpenCV 4 looks only at the first APP1 segment.
    const bool is_seen_by_all =
        as_text(exif).starts_with("Exif\0\0"sv) && exif.data() == info_.marker_list->data;
    return orientation_of(exif, marker_starting("http://ns.adobe.com/xap/1.0/\0"sv), is_seen_by_all);
  }

  // A lossless JPEG has no transform to cut short, and keeps its predictor where the others have a zero.
  [[nodiscard]] bool can_reduce() const { return info_.Ss == 0; }

  // Reads the tables too, which libjpeg checks only as it starts. Returns the bytes from the scan's start on.
  std::optional<Bytes> only_scan(int channels) {
    const bool is_usual = info_.progressive_mode == 0 && info_.arith_code == 0 && info_.data_precision == 8 &&
                          can_reduce() && info_.num_components == channels && info_.comps_in_scan == channels;
    if (!is_usual) return std::nullopt;
    guarded([&] { jpeg_start_decompress(&info_); });
    if (errors_.num_warnings != 0) return std::nullopt;
    return Bytes(info_.src->next_input_byte, info_.src->bytes_in_buffer);
  }

  [[nodiscard]] int channels() const { return info_.num_components; }

  // Returns 0 for grey, 1 for 4:4:4, 2 for 4:2:2, 4 for 4:2:0, and nothing for any other form of colour.
  [[nodiscard]] std::optional<int> usual_subsampling() const {
    const auto factors = [&](int i) {
      return std::pair(info_.comp_info[i].h_samp_factor, info_.comp_info[i].v_samp_factor);
    };
    constexpr std::pair kWhole(1, 1);
    if (info_.jpeg_color_space == JCS_GRAYSCALE)
      return factors(0) == kWhole ? std::optional(0) : std::nullopt;
    const bool is_disputed = info_.saw_Adobe_marker != 0 && info_.Adobe_transform != 1;
    if (info_.jpeg_color_space != JCS_YCbCr || is_disputed || factors(1) != kWhole || factors(2) != kWhole)
      return std::nullopt;
    const auto [across, down] = factors(0);
    return across <= 2 && down <= across ? std::optional(across * down) : std::nullopt;
  }

  [[nodiscard]] bool has_restarts() const { return info_.restart_interval != 0; }

  [[nodiscard]] bool has_warned() const { return errors_.num_warnings != 0; }

  void reduce(int reduction) {
    info_.scale_num = 1;
    info_.scale_denom = reduction;
    width_ = (width_ + reduction - 1) / reduction;
  }

  // Rows above the region still need their entropy decoding. Rows below it are never read.
  Decoded read_pixels(Rect region, Purpose purpose, Image& image) {
    const bool is_cmyk = info_.num_components == 4;
    const bool stays_grey = purpose == Purpose::kLabelMap && info_.num_components == 1;
    if (!stays_grey) info_.out_color_space = is_cmyk ? JCS_CMYK : JCS_RGB;
    // Colour is interpolated between neighbours, so a cut changes the pixels next to it.
    constexpr int kMargin = 8;
    const Range columns = Range{region.x.begin - kMargin, region.x.end + kMargin}.within({0, width_});
    JDIMENSION left = columns.begin;
    JDIMENSION width = columns.size();
    const JDIMENSION top = region.y.begin;
    const JDIMENSION bottom = region.y.end;
    guarded([&] {
      jpeg_start_decompress(&info_);
      if (has_run_out_ && !has_every_scan()) stop_at_warning();
      if (width != info_.output_width) jpeg_crop_scanline(&info_, &left, &width);
      if (top != 0) jpeg_skip_scanlines(&info_, top);
    });
    image.resize({int(width), region.y.size()}, stays_grey ? 1 : 3);
    std::vector<uint8_t> inks(is_cmyk ? size_t{width} * 4 : 0);
    std::vector<uint8_t*> rows(region.y.size());
    for (size_t y = 0; y < rows.size(); ++y) rows[y] = is_cmyk ? inks.data() : image.row(int(y));
    guarded([&] {
      for (JDIMENSION y = top; y < bottom; y = info_.output_scanline) {
        jpeg_read_scanlines(&info_, &rows[y - top], is_cmyk ? 1 : bottom - y);
        if (is_cmyk) inks_to_rgb(inks, image.row(int(y - top)));
      }
    });
    if (bottom == info_.output_height) read_to_end();
    const View pixels = image.view().part({region.x.moved(-int(left)), {0, region.y.size()}});
    return {pixels, stays_grey ? PixelKind::kGrey : PixelKind::kRgb, warning_.data()};
  }

 private:
  using Message = std::array<char, JMSG_LENGTH_MAX>;

  [[nodiscard]] Bytes marker_starting(std::string_view start) const {
    for (const auto* marker = info_.marker_list; marker != nullptr; marker = marker->next) {
      const Bytes content(marker->data, marker->data_length);
      if (as_text(content).starts_with(start)) return content;
    }
    return {};
  }

  // Every pixel has been decoded, so an error from here on is only worth a warning.
  void read_to_end() {
    if (setjmp(jump_) == 0) {
      jpeg_finish_decompress(&info_);
    } else if (warning_[0] == 0) {
      warning_ = message_;
    }
  }

  // As in Pillow, inks are stored inverted, and no colour profile is applied.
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
    if (setjmp(jump_) != 0) throw_error();
    calls();
  }

  [[noreturn]] void throw_error() const {
    const std::string message = concat("the JPEG cannot be decoded (", message_.data(), ")");
    // This is a lossless JPEG, which only newer libraries read.
    if (errors_.msg_code == JERR_SOF_UNSUPPORTED) throw Declined(Declined::kUnsupported, message);
    throw Error(Fault::kBadImage, message);
  }

  static JpegReader& owner(j_common_ptr info) { return *static_cast<JpegReader*>(info->client_data); }

  [[noreturn]] static void stop(j_common_ptr info) {
    info->err->format_message(info, owner(info).message_.data());
    std::longjmp(owner(info).jump_, 1);
  }

  [[noreturn]] void stop_at_warning() {
    message_ = warning_;
    std::longjmp(jump_, 1);
  }

  // libjpeg never stops at damaged or missing data: it warns, and makes pixels up.
  static void judge_warning(j_common_ptr info, int level) {
    // These leave every pixel right.
    constexpr std::array kHarmless = {JWRN_EXTRANEOUS_DATA, JWRN_JFIF_MAJOR, JWRN_ADOBE_XFORM,
                                      JWRN_NOT_SEQUENTIAL};
    const int code = info->err->msg_code;
    const bool is_trace = level >= 0;
    if (!is_trace) ++info->err->num_warnings;
    if (is_trace || std::ranges::find(kHarmless, code) != kHarmless.end()) return;
    JpegReader& reader = owner(info);
    if (reader.warning_[0] == 0) info->err->format_message(info, reader.warning_.data());
    if (code == JWRN_JPEG_EOF && !reader.has_header_) reader.stop_at_warning();
    if (code == JWRN_JPEG_EOF || code == JWRN_HIT_MARKER) reader.has_run_out_ = true;
    const bool is_in_last_row = reader.info_.input_iMCU_row + 1 >= reader.info_.total_iMCU_rows;
    if (reader.ends_scan(code) && !is_in_last_row) reader.stop_at_warning();
  }

  // Tells whether this warning means that the rest of the scan has no data.
  [[nodiscard]] bool ends_scan(int code) const {
    // Huffman decoding reads ahead, and warns again if it really lacks bits. Arithmetic decoding does not.
    if (code == JWRN_JPEG_EOF) return info_.arith_code != 0;
    if (code != JWRN_HIT_MARKER && code != JWRN_MUST_RESYNC) return false;
    constexpr int kFirstValidMarker = 0xc0;
    const int marker = info_.unread_marker;
    const bool is_restart = marker >= JPEG_RST0 && marker < JPEG_RST0 + 8;
    const bool resumes = info_.restart_interval != 0 && (is_restart || marker < kFirstValidMarker);
    return !resumes;
  }

  // A file of several scans that ends early lacks a colour, or detail, in every row.
  [[nodiscard]] bool has_every_scan() const {
    const auto is_exact = [](int missing_bits) { return missing_bits == 0; };
    for (int i = 0; i < info_.num_components; ++i) {
      if (info_.comp_info[i].quant_table == nullptr) return false;
      if (info_.progressive_mode != 0 && !std::ranges::all_of(info_.coef_bits[i], is_exact)) return false;
    }
    return true;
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
  Message message_{};  // of the error
  Message warning_{};  // the first one
  int width_ = 0;      // as decoded
  bool has_header_ = false;
  bool has_run_out_ = false;  // of data, somewhere
};

// Tells whether the only markers are restarts in their order, and then the end of the image.
bool ends_soundly(Bytes scan, bool has_restarts) {
  const std::string_view text = as_text(scan);
  int restarts = 0;
  for (size_t at = text.find('\xff'); at < text.size() - 1; at = text.find('\xff', at + 2)) {
    const uint8_t marker = scan[at + 1];
    if (marker == JPEG_EOI) return true;
    if (marker != 0 && !(has_restarts && marker == JPEG_RST0 + restarts++ % 8)) return false;
  }
  return false;
}

bool has_plain_scan(JpegReader& reader, int channels) {
  const auto scan = reader.only_scan(channels);
  return scan && !scan->empty() && ends_soundly(*scan, reader.has_restarts());
}

}  // namespace

bool is_plain_jpeg(Bytes file, Size size, int channels) {
  try {
    JpegReader reader(file);
    return reader.read_header(false) == size && has_plain_scan(reader, channels);
  } catch (const Error&) {
    return false;
  }
}

std::optional<int> subsampling_for_hardware(Bytes file) {
  // libjpeg does not interpolate the colours of the narrowest images, and small ones are not worth a launch.
  constexpr int kLeastSide = 32;
  try {
    JpegReader reader(file);
    const Size size = reader.read_header(false);
    const auto subsampling = reader.usual_subsampling();
    const bool is_taken = subsampling && std::min(size.width, size.height) >= kLeastSide &&
                          has_plain_scan(reader, reader.channels());
    return is_taken ? subsampling : std::nullopt;
  } catch (const Error&) {
    return std::nullopt;
  }
}

bool is_flawless_jpeg(Bytes file) {
  try {
    JpegReader reader(file);
    const Size size = reader.read_header(false);
    if (!reader.can_reduce()) return false;
    reader.reduce(8);
    Image column;
    const Rect region = Rect::of({1, (size.height + 7) / 8});
    return reader.read_pixels(region, Purpose::kRgb, column).warning.empty() && !reader.has_warned();
  } catch (const Error&) {
    return false;
  }
}

int jpeg_library_version() { return LIBJPEG_TURBO_VERSION_NUMBER; }

ImageInfo probe_jpeg(Bytes file) {
  JpegReader reader(file);
  const Size size = reader.read_header(true);
  return ImageInfo::of(size, reader.orientation(), "JPEG", reader.can_reduce());
}

// The metadata is in the header, and probe_jpeg throws unless it has all of that.
bool start_describes_jpeg(Bytes /*start*/, const File& /*file*/) { return true; }

Decoded decode_jpeg(Bytes file, Rect region, Purpose purpose, Image& image) {
  JpegReader reader(file);
  reader.read_header(false);
  return reader.read_pixels(region, purpose, image);
}

Decoded decode_reduced_jpeg(Bytes file, int reduction, Rect region, Image& image) {
  JpegReader reader(file);
  reader.read_header(false);
  reader.reduce(reduction);
  return reader.read_pixels(region, Purpose::kRgb, image);
}

}  // namespace onecopy::image
