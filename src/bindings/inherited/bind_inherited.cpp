// Lets forked workers read the lists that they inherited without copying their pages.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/bindings.h"
#include "bindings/inherited/arrays.h"
#include "bindings/inherited/exposure.h"
#include "bindings/inherited/kinds.h"
#include "bindings/inherited/lender.h"

namespace onecopy::bindings {
namespace {

PyTypeObject* kept_type(nb::handle type) { return reinterpret_cast<PyTypeObject*>(type.inc_ref().ptr()); }

void set_lendable_types(nb::handle array_api, const nb::list& numpy_scalars, nb::handle path) {
  inherited::use_numpy(array_api);
  inherited::KnownTypes& known = inherited::known_types();
  known = {.numpy_scalars = {}, .path = kept_type(path)};
  for (const nb::handle type : numpy_scalars) known.numpy_scalars.push_back(kept_type(type));
}

nb::tuple measure_exposure(nb::handle container) {
  const inherited::Exposure exposure = inherited::measure_exposure(container.ptr());
  return nb::make_tuple(exposure.avoidable, exposure.aliased, exposure.foreign);
}

size_t start_lending(const nb::list& lists, size_t max_kept_bytes, double max_share_of_time) {
  const std::span<PyObject*> items = inherited::items_of(lists.ptr());
  return inherited::lender().protect({items.begin(), items.end()}, {max_kept_bytes, max_share_of_time});
}

}  // namespace

void bind_inherited(nb::module_& module) {
  nb::enum_<inherited::Retreat>(module, "Retreat")
      .value("SCANNED", inherited::Retreat::kScanned)
      .value("KEPT", inherited::Retreat::kKept)
      .value("SLICED", inherited::Retreat::kSliced);
  module.def("set_lendable_types", set_lendable_types);
  module.def("measure_exposure", measure_exposure);
  module.def("start_lending", start_lending);
  module.def("sweep_loans", [] { return inherited::lender().sweep(); });
}

}  // namespace onecopy::bindings
