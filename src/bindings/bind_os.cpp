#include <nanobind/ndarray.h>

#include "bindings/arrays.h"
#include "os/mapping.h"
#include "os/process.h"

namespace onecopy::bindings {

void bind_os(nb::module_& module) {
  using namespace nb::literals;
  // Python's own mmap would keep a descriptor open for each mapping.
  module.def(
      "map_writable",
      [](int descriptor, bool is_shared) {
        const auto mapping = std::make_shared<Mapping>(File(descriptor, "shared memory"),
                                                       is_shared ? Mapping::kShared : Mapping::kCopyOnWrite);
        return array_over(mapping->data(), {mapping->size()}, mapping);
      },
      "descriptor"_a, "is_shared"_a);
  module.attr("CAN_DISCARD_PAGES") = can_discard_pages();
  module.def("discard_pages", [](const nb::ndarray<uint8_t, nb::ndim<1>>& mapped) {
    discard_pages(mapped.data(), mapped.size());
  });
  module.def("discard_copies", [](const nb::ndarray<uint8_t, nb::ndim<1>>& mapped) {
    discard_copies(mapped.data(), mapped.size());
  });
  // The caller keeps the memory alive.
  module.def("view_memory", [](uintptr_t address, Py_ssize_t size) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr)
    return own(PyMemoryView_FromMemory(reinterpret_cast<char*>(address), size, PyBUF_WRITE));
  });
  module.def("die_with_parent", die_with_parent);
  module.def("keep_freed_memory", keep_freed_memory);
  module.def("return_freed_memory", return_freed_memory);
}

}  // namespace onecopy::bindings
