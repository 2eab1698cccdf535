// These are the parts of nvJPEG that we use. A test compares each line with nvjpeg.h, and a constant with the
// one that its comment names.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>

#include "os/library.h"

namespace onecopy::cuda {

// Each function returns zero for success.
struct NvjpegApi {
  static constexpr int kBadJpeg = 3;            // NVJPEG_STATUS_BAD_JPEG
  static constexpr int kUnsupportedJpeg = 4;    // NVJPEG_STATUS_JPEG_NOT_SUPPORTED
  static constexpr int kWrongGpu = 7;           // NVJPEG_STATUS_ARCH_MISMATCH
  static constexpr int kIncompleteJpeg = 10;    // NVJPEG_STATUS_INCOMPLETE_BITSTREAM
  static constexpr int kHardware = 3;           // NVJPEG_BACKEND_HARDWARE
  static constexpr unsigned kStrict = 4;        // NVJPEG_FLAGS_BITSTREAM_STRICT
  static constexpr unsigned kInterpolate = 32;  // NVJPEG_FLAGS_UPSAMPLING_WITH_INTERPOLATION
  static constexpr int kInterleavedRgb = 5;     // NVJPEG_OUTPUT_RGBI
  static constexpr int k444 = 0;                // NVJPEG_CSS_444
  static constexpr int k422 = 1;                // NVJPEG_CSS_422
  static constexpr int k420 = 2;                // NVJPEG_CSS_420
  static constexpr int kGrey = 6;               // NVJPEG_CSS_GRAY
  static constexpr int kMostComponents = 4;     // NVJPEG_MAX_COMPONENT
  static constexpr int kMajorVersion = 0;       // MAJOR_VERSION
  static constexpr int kMinorVersion = 1;       // MINOR_VERSION

  struct Image {
    std::array<uint8_t*, kMostComponents> planes;
    std::array<size_t, kMostComponents> strides;
  };

  explicit NvjpegApi(const std::string& name) : library(name) {}

  Library library;
  Symbol<int(int property, int* value)> get_property{library, "nvjpegGetProperty"};
  Symbol<int(int backend, void* gpu_allocator, void* pinned_allocator, unsigned flags, void** handle)> create{
      library, "nvjpegCreateEx"};
  Symbol<int(void* handle)> destroy{library, "nvjpegDestroy"};
  Symbol<int(void* handle, unsigned* engines, unsigned* cores_each)> get_hardware{
      library, "nvjpegGetHardwareDecoderInfo"};
  Symbol<int(void* handle, void** state)> create_state{library, "nvjpegJpegStateCreate"};
  Symbol<int(void* state)> destroy_state{library, "nvjpegJpegStateDestroy"};

  Symbol<int(void* handle, const uint8_t* file, size_t size, int* components, int* subsampling, int* widths,
             int* heights)>
      get_sizes{library, "nvjpegGetImageInfo"};
  Symbol<int(void* handle, void** header)> create_header{library, "nvjpegJpegStreamCreate"};
  Symbol<int(void* header)> destroy_header{library, "nvjpegJpegStreamDestroy"};
  Symbol<int(void* handle, const uint8_t* file, size_t size, void* header)> parse_header{
      library, "nvjpegJpegStreamParseHeader"};
  Symbol<int(void* handle, void* header, int* is_declined)> ask_hardware{library,
                                                                         "nvjpegDecodeBatchedSupported"};

  Symbol<int(void* handle, void* state, int count, int width, int height, int subsampling, int format)>
      reserve{library, "nvjpegDecodeBatchedPreAllocate"};
  Symbol<int(void* handle, void* state, int count, int threads, int format)> begin_batch{
      library, "nvjpegDecodeBatchedInitialize"};
  Symbol<int(void* handle, void* state, const uint8_t* const* files, const size_t* sizes, Image* images,
             void* stream)>
      decode_batch{library, "nvjpegDecodeBatched"};
};

}  // namespace onecopy::cuda
