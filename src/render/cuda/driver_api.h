// These are the parts of CUDA's driver that we use, all of which CUDA 11.3 has. A test compares each line
// with cuda.h, and a constant with the one that its comment names.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>

#include "os/library.h"

namespace onecopy::cuda {

// Each function returns zero for success. Handles are void*, and addresses on the GPU are uint64_t.
struct DriverApi {
  static constexpr int kOutOfMemory = 2;             // CUDA_ERROR_OUT_OF_MEMORY
  static constexpr int kNotReady = 600;              // CUDA_ERROR_NOT_READY
  static constexpr int kMajorCapability = 75;        // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR
  static constexpr int kMinorCapability = 76;        // CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR
  static constexpr int kRelaxedCapture = 2;          // CU_STREAM_CAPTURE_MODE_RELAXED
  static constexpr unsigned kSleepingEvent = 1;      // CU_EVENT_BLOCKING_SYNC
  static constexpr unsigned kUntimedEvent = 2;       // CU_EVENT_DISABLE_TIMING
  static constexpr unsigned kIndependentStream = 1;  // CU_STREAM_NON_BLOCKING

  explicit DriverApi(const std::string& name) : library(name) {}

  Library library;
  Symbol<int(unsigned flags)> init{library, "cuInit"};
  Symbol<int(int result, const char** name)> error_name{library, "cuGetErrorName"};
  Symbol<int(int* device, int index)> get_device{library, "cuDeviceGet"};
  Symbol<int(int* value, int attribute, int device)> get_attribute{library, "cuDeviceGetAttribute"};

  Symbol<int(void** context, int device)> retain_context{library, "cuDevicePrimaryCtxRetain"};
  Symbol<int(int device)> release_context{library, "cuDevicePrimaryCtxRelease_v2"};
  Symbol<int(void* context)> push_context{library, "cuCtxPushCurrent_v2"};
  Symbol<int(void** context)> pop_context{library, "cuCtxPopCurrent_v2"};
  Symbol<int(int* mode)> exchange_capture_mode{library, "cuThreadExchangeStreamCaptureMode"};

  Symbol<int(void** module, const void* image)> load_module{library, "cuModuleLoadData"};
  Symbol<int(void* module)> unload_module{library, "cuModuleUnload"};
  Symbol<int(void** kernel, void* module, const char* name)> get_kernel{library, "cuModuleGetFunction"};
  Symbol<int(void* kernel, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z, unsigned threads_x,
             unsigned threads_y, unsigned threads_z, unsigned shared_bytes, void* stream, void** arguments,
             void** extra)>
      launch{library, "cuLaunchKernel"};

  Symbol<int(void** memory, size_t size, unsigned flags)> allocate_pinned{library, "cuMemHostAlloc"};
  Symbol<int(void* memory)> free_pinned{library, "cuMemFreeHost"};
  Symbol<int(uint64_t to, const void* from, size_t size, void* stream)> upload{library,
                                                                               "cuMemcpyHtoDAsync_v2"};
  Symbol<int(void* to, uint64_t from, size_t size, void* stream)> download{library, "cuMemcpyDtoHAsync_v2"};

  Symbol<int(void** stream, unsigned flags)> create_stream{library, "cuStreamCreate"};
  Symbol<int(void* stream)> destroy_stream{library, "cuStreamDestroy_v2"};
  Symbol<int(void* stream)> wait_for_stream{library, "cuStreamSynchronize"};
  Symbol<int(void* stream, void* event, unsigned flags)> hold_back{library, "cuStreamWaitEvent"};

  Symbol<int(void** event, unsigned flags)> create_event{library, "cuEventCreate"};
  Symbol<int(void* event)> destroy_event{library, "cuEventDestroy_v2"};
  Symbol<int(void* event, void* stream)> record_event{library, "cuEventRecord"};
  Symbol<int(void* event)> query_event{library, "cuEventQuery"};
  Symbol<int(void* event)> wait_for_event{library, "cuEventSynchronize"};
};

}  // namespace onecopy::cuda
