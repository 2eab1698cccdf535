// These are the parts of NVRTC that we use, all of which CUDA 11.3 has. A test compares each line with
// nvrtc.h.
#pragma once

#include <cstddef>
#include <string>

#include "os/library.h"

namespace onecopy::cuda {

// Each function that returns an int returns zero for success.
struct NvrtcApi {
  explicit NvrtcApi(const std::string& name) : library(name) {}

  Library library;
  Symbol<const char*(int result)> error_name{library, "nvrtcGetErrorString"};
  Symbol<int(int* count)> count_architectures{library, "nvrtcGetNumSupportedArchs"};
  Symbol<int(int* architectures)> get_architectures{library, "nvrtcGetSupportedArchs"};

  Symbol<int(void** program, const char* source, const char* name, int header_count,
             const char* const* headers, const char* const* header_names)>
      create_program{library, "nvrtcCreateProgram"};
  Symbol<int(void** program)> destroy_program{library, "nvrtcDestroyProgram"};
  Symbol<int(void* program, int count, const char* const* options)> compile{library, "nvrtcCompileProgram"};

  Symbol<int(void* program, size_t* size)> log_size{library, "nvrtcGetProgramLogSize"};
  Symbol<int(void* program, char* log)> get_log{library, "nvrtcGetProgramLog"};
  Symbol<int(void* program, size_t* size)> ptx_size{library, "nvrtcGetPTXSize"};
  Symbol<int(void* program, char* ptx)> get_ptx{library, "nvrtcGetPTX"};
  Symbol<int(void* program, size_t* size)> cubin_size{library, "nvrtcGetCUBINSize"};
  Symbol<int(void* program, char* cubin)> get_cubin{library, "nvrtcGetCUBIN"};
};

}  // namespace onecopy::cuda
