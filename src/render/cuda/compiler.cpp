#include "render/cuda/compiler.h"

#include <array>
#include <string_view>

#include "os/error.h"
#include "render/cuda/nvrtc_api.h"
#include "render/cuda/ops.h"

namespace onecopy::cuda {
namespace {

struct EmbeddedHeader {
  const char* name;
  const char* text;
};

// cmake/Kernel.cmake writes the list: kernel.h, and all that it includes.
constexpr EmbeddedHeader kEmbeddedHeaders[] = {
#include <kernel_headers.inc>
};

// The last four make each operation on floats round as it does on the host.
constexpr std::array kNvrtcOptions{"--std=c++17",     "-default-device",  "--fmad=false",
                                   "--prec-div=true", "--prec-sqrt=true", "--ftz=false"};

std::string entry_point() {
  return concat("#include \"render/cuda/kernel.h\"\n",  //
                "static_assert(sizeof(onecopy::cuda::Op) == ", std::to_string(sizeof(Op)), ");\n",
                "extern \"C\" __global__ void __launch_bounds__(onecopy::cuda::kBlockThreads) ", kKernelName,
                "(const onecopy::cuda::Op* __restrict__ ops, unsigned count) {\n",
                "  onecopy::cuda::run_thread(ops, count, blockIdx.x, threadIdx.x);\n}\n");
}

class NvrtcProgram {
 public:
  NvrtcProgram(const std::string& nvrtc, const std::string& source) : api_(nvrtc) {
    std::vector<const char*> names;
    std::vector<const char*> texts;
    for (const EmbeddedHeader& header : kEmbeddedHeaders) {
      names.push_back(header.name);
      texts.push_back(header.text);
    }
    call(api_.create_program, &handle_, source.c_str(), "onecopy.cu", int(names.size()), texts.data(),
         names.data());
  }
  ~NvrtcProgram() { api_.destroy_program.call(&handle_); }
  NvrtcProgram(const NvrtcProgram&) = delete;
  NvrtcProgram& operator=(const NvrtcProgram&) = delete;

  CompiledKernel compile(int architecture, const std::vector<std::string>& more_options) {
    const int known = newest_known_up_to(architecture);
    const bool makes_cubin = known == architecture;
    const std::string target = concat("--gpu-architecture=", makes_cubin ? "sm_" : "compute_", known);
    std::vector<const char*> options(kNvrtcOptions.begin(), kNvrtcOptions.end());
    options.push_back(target.c_str());
    for (const std::string& option : more_options) options.push_back(option.c_str());

    const int result = api_.compile.call(handle_, int(options.size()), options.data());
    CompiledKernel compiled;
    compiled.log = text(api_.log_size, api_.get_log);
    if (result != 0) {
      fail(Fault::kSystem, api_.compile.name, " failed with ", api_.error_name.call(result), " (",
           first_error(compiled.log), ")");
    }
    compiled.ptx = text(api_.ptx_size, api_.get_ptx);
    if (makes_cubin) compiled.cubin = output(api_.cubin_size, api_.get_cubin);
    return compiled;
  }

 private:
  using GetSize = Symbol<int(void*, size_t*)>;
  using GetBytes = Symbol<int(void*, char*)>;

  template <typename Signature, typename... Arguments>
  void call(const Symbol<Signature>& function, Arguments... arguments) const {
    const int result = function.call(arguments...);
    if (result != 0) fail(Fault::kSystem, function.name, " failed with ", api_.error_name.call(result));
  }

  [[nodiscard]] int newest_known_up_to(int architecture) const {
    int count = 0;
    call(api_.count_architectures, &count);
    std::vector<int> all(count);
    call(api_.get_architectures, all.data());
    int newest = 0;
    for (const int known : all) {
      if (known <= architecture && known > newest) newest = known;
    }
    if (newest == 0) fail(Fault::kSystem, "this NVRTC no longer compiles for the GPU's sm_", architecture);
    return newest;
  }

  [[nodiscard]] std::string output(const GetSize& get_size, const GetBytes& get_bytes) const {
    size_t size = 0;
    call(get_size, handle_, &size);
    std::string bytes(size, '\0');
    call(get_bytes, handle_, bytes.data());
    return bytes;
  }

  [[nodiscard]] std::string text(const GetSize& get_size, const GetBytes& get_bytes) const {
    std::string bytes = output(get_size, get_bytes);
    std::erase(bytes, '\0');
    return bytes;
  }

  // The reason has to fit on a line.
  static std::string_view first_error(std::string_view log) {
    const size_t error = log.find("error");
    if (error != std::string_view::npos) log.remove_prefix(log.rfind('\n', error) + 1);
    return log.substr(0, log.find('\n'));
  }

  NvrtcApi api_;
  void* handle_ = nullptr;
};

}  // namespace

CompiledKernel compile_kernel(const std::string& nvrtc, int architecture, const std::string& more_source,
                              const std::vector<std::string>& more_options) {
  return NvrtcProgram(nvrtc, entry_point() + more_source).compile(architecture, more_options);
}

}  // namespace onecopy::cuda
