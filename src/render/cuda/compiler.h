#pragma once

#include <string>
#include <vector>

namespace onecopy::cuda {

// The kernel takes (const Op* ops, uint32_t count).
inline constexpr const char* kKernelName = "onecopy_render";

struct CompiledKernel {
  std::string cubin;  // empty if this NVRTC is older than the GPU, whose driver then compiles the PTX
  std::string ptx;
  std::string log;
};

// Compiles kernel.h with the library `nvrtc`, for an architecture such as 90. It needs no GPU. Throws an
// Error that says why not. The last two arguments let a test look at what the compiler does.
CompiledKernel compile_kernel(const std::string& nvrtc, int architecture, const std::string& more_source = "",
                              const std::vector<std::string>& more_options = {});

}  // namespace onecopy::cuda
