// This is libnvjpeg's hardware backend, over libjpeg, with the faults that an H100 has:
// - It writes at once, and waits for no stream. Only a wait on its own stream gives all of the pixels.
// - It takes three components for YCbCr, whatever the file says.
// - It repeats chroma, unless it is told to interpolate.
// - It takes a damaged file, unless it is strict. Then it fails the whole batch.
#include <algorithm>
#include <csetjmp>
#include <cstdio>
#include <span>

#include <jpeglib.h>

#include "card.h"
#include "render/cuda/nvjpeg_api.h"

namespace stand_in {
namespace {

using onecopy::cuda::NvjpegApi;
using FileBytes = std::span<const uint8_t>;

constexpr int kInvalidParameter = 2;
constexpr int k440 = 3;
constexpr int kOtherSubsampling = -1;

struct Handle {
  unsigned flags;
};

struct State {
  std::thread::id thread = std::this_thread::get_id();
  int batch_size = 0;
};

struct Header {
  bool is_taken = false;
};

class Reader {
 public:
  explicit Reader(FileBytes file) : file_(file) {
    info.err = jpeg_std_error(&errors_);
    info.client_data = &on_error_;
    errors_.error_exit = [](j_common_ptr common) {
      std::longjmp(*static_cast<std::jmp_buf*>(common->client_data), 1);
    };
    errors_.output_message = [](j_common_ptr) {};
    jpeg_create_decompress(&info);
  }
  ~Reader() { jpeg_destroy_decompress(&info); }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;

  bool read_header() {
    if (setjmp(on_error_) != 0) return false;
    jpeg_mem_src(&info, file_.data(), file_.size());
    return jpeg_read_header(&info, TRUE) == JPEG_HEADER_OK;
  }

  bool read_pixels(uint8_t* pixels, size_t stride, bool interpolates) {
    if (setjmp(on_error_) != 0) return false;
    if (info.num_components == 3) info.jpeg_color_space = JCS_YCbCr;
    info.out_color_space = JCS_RGB;
    info.do_fancy_upsampling = interpolates ? TRUE : FALSE;
    jpeg_start_decompress(&info);
    while (info.output_scanline < info.output_height) {
      uint8_t* row = pixels + info.output_scanline * stride;
      jpeg_read_scanlines(&info, &row, 1);
    }
    jpeg_finish_decompress(&info);
    return true;
  }

  [[nodiscard]] int subsampling() const {
    if (info.num_components == 1) return NvjpegApi::kGrey;
    const int across = info.max_h_samp_factor / info.comp_info[1].h_samp_factor;
    const int down = info.max_v_samp_factor / info.comp_info[1].v_samp_factor;
    if (across > 2 || down > 2) return kOtherSubsampling;
    if (across == 1) return down == 1 ? NvjpegApi::k444 : k440;
    return down == 1 ? NvjpegApi::k422 : NvjpegApi::k420;
  }

  [[nodiscard]] bool suits_hardware() const {
    return info.progressive_mode == FALSE && info.arith_code == FALSE &&
           (info.num_components == 1 || info.num_components == 3) && subsampling() != kOtherSubsampling;
  }

  [[nodiscard]] bool has_warned() const { return errors_.num_warnings > 0; }

  jpeg_decompress_struct info{};

 private:
  FileBytes file_;
  jpeg_error_mgr errors_{};
  std::jmp_buf on_error_{};
};

int refuse(const char* function, const char* what) {
  const std::scoped_lock lock(card().mutex);
  card().misuse(function, what);
  return kInvalidParameter;
}

// Returns an error unless this thread may call. `state` may be null.
int check_caller(const char* function, const State* state = nullptr) {
  std::unique_lock lock(card().mutex);
  const char* fault = nullptr;
  if (state != nullptr && state->thread != std::this_thread::get_id())
    fault = "the state is another thread's";
  if (!has_context()) fault = "no context is current";
  if (card().is_forked) fault = "it was called in a forked child";
  lock.unlock();
  return fault == nullptr ? 0 : refuse(function, fault);
}

Values values_now() {
  const std::scoped_lock lock(card().mutex);
  return card().values;
}

bool is_on_gpu(const void* start, size_t size) {
  const std::scoped_lock lock(card().mutex);
  return card().holds(start, size);
}

int decode_file(unsigned flags, FileBytes file, const NvjpegApi::Image& image, uintptr_t stream) {
  const char* const function = "nvjpegDecodeBatched";
  Reader reader(file);
  if (!reader.read_header()) return NvjpegApi::kBadJpeg;
  if (!reader.suits_hardware()) return refuse(function, "the hardware does not take this file");
  uint8_t* pixels = image.planes[0];
  const size_t stride = image.strides[0];
  const size_t row_bytes = size_t{3} * reader.info.image_width;
  if (stride < row_bytes || !is_on_gpu(pixels, stride * (reader.info.image_height - 1) + row_bytes))
    return refuse(function, "the image is not on the GPU");
  const Values values = values_now();
  if (values.skips_work != 0) return 0;

  if (!reader.read_pixels(pixels, stride, (flags & NvjpegApi::kInterpolate) != 0)) return NvjpegApi::kBadJpeg;
  if (reader.has_warned() && (flags & NvjpegApi::kStrict) != 0) return NvjpegApi::kIncompleteJpeg;
  for (size_t y = 0; values.decoding_error != 0 && y < reader.info.image_height; ++y) {
    for (uint8_t& value : std::span(pixels + y * stride, row_bytes))
      value = uint8_t(std::clamp(value + values.decoding_error, 0L, 255L));
  }
  const auto invert_first_row = [row = std::span(pixels, row_bytes)] {
    for (uint8_t& value : row) value = ~value;
  };
  invert_first_row();
  const std::scoped_lock lock(card().mutex);
  card().streams.at(stream).decoding.emplace_back(invert_first_row);
  return 0;
}

template <typename Object>
int create(const char* function, Object** made, const Object& object = {}) {
  const int status = check_caller(function);
  if (status == 0) *made = new Object(object);
  return status;
}

template <typename Object>
int destroy(const char* function, Object* object) {
  delete object;
  return check_caller(function);
}

}  // namespace

// NOLINTBEGIN(readability-identifier-naming)

EXPORTED int nvjpegGetProperty(int property, int* value) {
  const long version = values_now().decoder_version;
  *value = int(property == NvjpegApi::kMajorVersion ? version / 10 : version % 10);
  return 0;
}

EXPORTED int nvjpegCreateEx(int backend, void* /*gpu_allocator*/, void* /*pinned_allocator*/, unsigned flags,
                            Handle** handle) {
  if (backend != NvjpegApi::kHardware) return refuse(__func__, "this backend would take the model's cores");
  if ((flags & NvjpegApi::kInterpolate) != 0 && values_now().decoder_version < 121)
    return refuse(__func__, "this version cannot interpolate");
  return values_now().has_decoder == 0 ? NvjpegApi::kWrongGpu : create(__func__, handle, {flags});
}

EXPORTED int nvjpegDestroy(Handle* handle) { return destroy(__func__, handle); }
EXPORTED int nvjpegJpegStateCreate(Handle* /*handle*/, State** state) { return create(__func__, state); }
EXPORTED int nvjpegJpegStateDestroy(State* state) { return destroy(__func__, state); }
EXPORTED int nvjpegJpegStreamCreate(Handle* /*handle*/, Header** header) { return create(__func__, header); }
EXPORTED int nvjpegJpegStreamDestroy(Header* header) { return destroy(__func__, header); }

EXPORTED int nvjpegGetHardwareDecoderInfo(Handle* /*handle*/, unsigned* engines, unsigned* cores_each) {
  *engines = 7;
  *cores_each = 1;
  return check_caller(__func__);
}

EXPORTED int nvjpegGetImageInfo(Handle* /*handle*/, const uint8_t* file, size_t size, int* components,
                                int* subsampling, int* widths, int* heights) {
  Reader reader({file, size});
  if (!reader.read_header() || reader.info.num_components > NvjpegApi::kMostComponents)
    return NvjpegApi::kBadJpeg;
  *components = reader.info.num_components;
  *subsampling = reader.subsampling();
  for (int each = 0; each < *components; ++each) {
    widths[each] = int(reader.info.comp_info[each].downsampled_width);
    heights[each] = int(reader.info.comp_info[each].downsampled_height);
  }
  return 0;
}

EXPORTED int nvjpegJpegStreamParseHeader(Handle* /*handle*/, const uint8_t* file, size_t size,
                                         Header* header) {
  Reader reader({file, size});
  if (!reader.read_header()) return NvjpegApi::kBadJpeg;
  header->is_taken = reader.suits_hardware();
  return 0;
}

EXPORTED int nvjpegDecodeBatchedSupported(Handle* /*handle*/, Header* header, int* is_declined) {
  *is_declined = header->is_taken ? 0 : 1;
  return 0;
}

EXPORTED int nvjpegDecodeBatchedPreAllocate(Handle* /*handle*/, State* state, int /*count*/, int /*width*/,
                                            int /*height*/, int /*subsampling*/, int /*format*/) {
  return check_caller(__func__, state);
}

EXPORTED int nvjpegDecodeBatchedInitialize(Handle* /*handle*/, State* state, int count, int threads,
                                           int format) {
  if (const int status = check_caller(__func__, state)) return status;
  if (count < 1 || threads < 1 || format != NvjpegApi::kInterleavedRgb)
    return refuse(__func__, "an argument is wrong");
  state->batch_size = count;
  return 0;
}

EXPORTED int nvjpegDecodeBatched(Handle* handle, State* state, const uint8_t* const* files,
                                 const size_t* sizes, NvjpegApi::Image* images, uintptr_t stream) {
  if (const int status = check_caller(__func__, state)) return status;
  if (state->batch_size == 0)
    return refuse(__func__, "the batch was not initialised, or not since one failed");
  for (int each = 0; each < state->batch_size; ++each) {
    if (const int status = decode_file(handle->flags, {files[each], sizes[each]}, images[each], stream)) {
      state->batch_size = 0;
      return status;
    }
  }
  Card& gpu = card();
  const std::scoped_lock lock(gpu.mutex);
  gpu.values.decoded += state->batch_size;
  gpu.decoding_threads.insert(std::this_thread::get_id());
  gpu.values.decoding_threads = long(gpu.decoding_threads.size());
  return 0;
}

// NOLINTEND(readability-identifier-naming)

}  // namespace stand_in
