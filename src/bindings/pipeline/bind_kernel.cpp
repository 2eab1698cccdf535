#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "render/cuda/compiler.h"

namespace onecopy::bindings {

// Tests see through this what NVRTC makes of the kernel, with no GPU.
void bind_kernel(nb::module_& module) {
  module.def("compile_kernel", [](const std::string& nvrtc, int architecture, const std::string& more_source,
                                  const std::vector<std::string>& more_options) {
    const cuda::CompiledKernel compiled =
        cuda::compile_kernel(nvrtc, architecture, more_source, more_options);
    return nb::make_tuple(to_bytes(as_bytes(compiled.cubin)), to_text(compiled.ptx), to_text(compiled.log));
  });
}

}  // namespace onecopy::bindings
