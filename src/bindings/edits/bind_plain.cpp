// Looks inside Python records, for the edits that must stick: who else refers to one, and whether
// it has changed.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <bit>
#include <optional>
#include <unordered_set>
#include <vector>

#include "bindings/bindings.h"

namespace onecopy::bindings {
namespace {

constexpr int kMaxPlainDepth = 100;

// Walks plain data: what a store gives back equal, and whose every edit a comparison can see.
struct PlainWalker {
  // `classify` judges the types not known here: None if not plain, else whether it is mutable.
  explicit PlainWalker(nb::handle classify) : classify(classify) {}

  // False if `object` is not plain, or holds one mutable part twice.
  bool visit(PyObject* object, int depth, bool is_in_shared_tuple) {
    ++objects;
    if (object == Py_None || PyBool_Check(object)) return true;
    bytes += 32;
    if (PyFloat_CheckExact(object) || PyLong_CheckExact(object)) return true;
    if (PyUnicode_CheckExact(object) || PyBytes_CheckExact(object)) {
      bytes += (32 + PyObject_Length(object)) / Py_REFCNT(object);  // shared ones count once in all
      return true;
    }
    if (depth > kMaxPlainDepth) return false;
    const bool is_shared = is_in_shared_tuple || Py_REFCNT(object) > 1;
    if (PyTuple_CheckExact(object)) return visit_items(object, depth, is_shared);
    const bool is_container = PyList_CheckExact(object) || PyDict_CheckExact(object);
    if (!is_container) {
      const nb::object is_mutable = classify(nb::handle(object));
      if (!is_mutable.is(Py_True)) return !is_mutable.is_none();
      bytes += 128;
    }
    if (is_shared && !shared.insert(reinterpret_cast<uintptr_t>(object)).second) return false;
    return !is_container || visit_items(object, depth, false);
  }

  bool visit_items(PyObject* container, int depth, bool is_shared) {
    if (PyDict_Check(container) == 0) {
      for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(container); ++i) {
        bytes += 8;
        if (!visit(PySequence_Fast_GET_ITEM(container, i), depth + 1, is_shared)) return false;
      }
      return true;
    }
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    for (Py_ssize_t at = 0; PyDict_Next(container, &at, &key, &value) != 0;) {
      if (!visit(key, depth + 1, false) || !visit(value, depth + 1, false)) return false;
    }
    return true;
  }

  nb::handle classify;
  size_t objects = 0;
  size_t bytes = 0;                      // roughly, in memory
  std::unordered_set<uintptr_t> shared;  // ids of mutable parts that something else refers to
};

nb::object measure_plain(nb::handle container, nb::handle classify) {
  if (!PyList_CheckExact(container.ptr()) && PyDict_Check(container.ptr()) == 0) return nb::none();
  PlainWalker walker(classify);
  if (!walker.visit_items(container.ptr(), 0, false)) return nb::none();
  return nb::make_tuple(walker.objects, walker.bytes,
                        std::vector(walker.shared.begin(), walker.shared.end()));
}

// The keys whose values are plain, and can be reached only through `held`.
nb::list unreferenced_keys(const nb::dict& held, nb::handle classify) {
  nb::list keys;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(held.ptr(), &at, &key, &value) != 0;) {
    if (Py_REFCNT(value) > 1 && !PyTuple_CheckExact(value)) continue;
    PlainWalker walker(classify);
    if (walker.visit(value, 0, false) && walker.shared.empty()) keys.append(nb::handle(key));
  }
  return keys;
}

// Equality of plain data in which 1 is not 1.0, NaN is NaN and key order counts.
bool same(PyObject* a, PyObject* b, nb::handle same_otherwise) {
  if (a == b) return true;
  if (Py_TYPE(a) != Py_TYPE(b)) return false;
  if (PyFloat_CheckExact(a)) {
    return std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(a)) == std::bit_cast<uint64_t>(PyFloat_AS_DOUBLE(b));
  }
  if (PyLong_CheckExact(a) || PyUnicode_CheckExact(a) || PyBytes_CheckExact(a))
    return nb::handle(a).equal(nb::handle(b));
  if (PyList_CheckExact(a) || PyTuple_CheckExact(a)) {
    if (PySequence_Fast_GET_SIZE(a) != PySequence_Fast_GET_SIZE(b)) return false;
    for (Py_ssize_t i = 0; i < PySequence_Fast_GET_SIZE(a); ++i) {
      if (!same(PySequence_Fast_GET_ITEM(a, i), PySequence_Fast_GET_ITEM(b, i), same_otherwise)) return false;
    }
    return true;
  }
  if (!PyDict_CheckExact(a)) return nb::cast<bool>(same_otherwise(nb::handle(a), nb::handle(b)));
  if (PyDict_GET_SIZE(a) != PyDict_GET_SIZE(b)) return false;
  struct Entry {
    Py_ssize_t at = 0;
    PyObject* key = nullptr;
    PyObject* value = nullptr;
    bool advance(PyObject* dict) { return PyDict_Next(dict, &at, &key, &value) != 0; }
  };
  for (Entry first, second; first.advance(a) && second.advance(b);) {
    if (!same(first.key, second.key, same_otherwise) || !same(first.value, second.value, same_otherwise))
      return false;
  }
  return true;
}

}  // namespace

void bind_plain(nb::module_& module) {
  using namespace nb::literals;
  module.def("measure_plain", measure_plain);
  module.def("unreferenced_keys", unreferenced_keys);
  module.def(
      "same_exactly",
      [](nb::handle a, nb::handle b, nb::handle otherwise) { return same(a.ptr(), b.ptr(), otherwise); },
      "a"_a.none(), "b"_a.none(), "otherwise"_a);
}

}  // namespace onecopy::bindings
