#include "bindings/inherited/kinds.h"

#include <algorithm>
#include <cmath>

#include "bindings/inherited/arrays.h"

namespace onecopy::bindings::inherited {
namespace {

// Reading a longer string dirties one page, which is little beside its size.
constexpr Py_ssize_t kMaxTextLength = 32 << 10;
constexpr Py_ssize_t kMaxItems = 4096;
// From these lengths a sample is likely to want just a few of a list's items, such as frames of a video.
constexpr Py_ssize_t kManyDicts = 64;
constexpr Py_ssize_t kManyItems = 1024;

// Whether every class from `type` up to `root` was written in Python, and adds only __slots__.
bool adds_only_slots(PyTypeObject* type, PyTypeObject* root) {
  if (type->tp_dictoffset != 0 || type->tp_weaklistoffset != 0 || type->tp_finalize != nullptr) return false;
  for (; type != root; type = type->tp_base) {
    if (PyType_HasFeature(type, Py_TPFLAGS_HEAPTYPE) == 0) return false;
    PyObject* slots = reinterpret_cast<PyHeapTypeObject*>(type)->ht_slots;
    if (slots == nullptr) return false;
    const auto added = Py_ssize_t(PyTuple_GET_SIZE(slots) * sizeof(PyObject*));
    if (type->tp_basicsize != type->tp_base->tp_basicsize + added) return false;
  }
  return true;
}

bool can_copy_integer(PyObject* object) {
  int overflow = 0;
  const long long value = PyLong_AsLongLongAndOverflow(object, &overflow);
  return overflow == 0 && (value < -5 || value > 256);  // the interpreter has one of each of the others
}

bool can_copy_text(PyObject* text) {
  if (!PyUnicode_IS_COMPACT(text) || (PyUnicode_CHECK_INTERNED(text) != 0 && Py_REFCNT(text) > 1))
    return false;
  return PyUnicode_GET_LENGTH(text) > 1 && PyUnicode_GET_LENGTH(text) <= kMaxTextLength;
}

// Filling a dict hashes its keys, which for other types could run the program's code.
bool can_copy_dict(PyObject* dict) {
  if (PyDict_GET_SIZE(dict) > kMaxItems) return false;
  PyObject* key = nullptr;
  for (Py_ssize_t at = 0; PyDict_Next(dict, &at, &key, nullptr) != 0;) {
    if (!PyUnicode_CheckExact(key) && !PyLong_CheckExact(key)) return false;
  }
  return true;
}

Kind kind_of_list(PyObject* list) {
  const Py_ssize_t size = PyList_GET_SIZE(list);
  if (size < kManyDicts) return Kind::kList;
  PyObject* first = PyList_GET_ITEM(list, 0);
  if (PyFloat_CheckExact(first) || PyLong_CheckExact(first))
    return size > kMaxItems ? Kind::kReal : Kind::kList;
  return PyDict_CheckExact(first) || size >= kManyItems ? Kind::kLongList : Kind::kList;
}

Kind provided(bool can_copy, Kind kind) { return can_copy ? kind : Kind::kReal; }

}  // namespace

KnownTypes& known_types() {
  static KnownTypes types;
  return types;
}

Kind kind_of(PyObject* object, Place place) {
  if (Py_REFCNT(object) > kMaxReferences || place.depth > kMaxRecordDepth) return Kind::kReal;
  PyTypeObject* type = Py_TYPE(object);
  const bool is_shared = place.shares(object);
  if (type == &PyUnicode_Type) return provided(can_copy_text(object), Kind::kText);
  if (type == &PyLong_Type) return provided(can_copy_integer(object), Kind::kInteger);
  // Containers find a NaN by its identity.
  if (type == &PyFloat_Type)
    return provided(!is_shared || !std::isnan(PyFloat_AS_DOUBLE(object)), Kind::kFloat);
  if (type == &PyBytes_Type)
    return provided(Py_SIZE(object) > 1 && Py_SIZE(object) <= kMaxTextLength, Kind::kBytes);
  if (PyTuple_Check(object)) {
    const bool is_plain = type == &PyTuple_Type || (!is_shared && adds_only_slots(type, &PyTuple_Type));
    return provided(is_plain && Py_SIZE(object) > 0 && Py_SIZE(object) <= kMaxItems, Kind::kTuple);
  }
  if (is_shared) return Kind::kReal;
  if (type == &PyDict_Type) return provided(can_copy_dict(object), Kind::kDict);
  if (type == &PyList_Type) return kind_of_list(object);
  if (is_array(object)) return provided(can_copy_array(object), Kind::kArray);
  const auto& scalars = known_types().numpy_scalars;
  if (std::ranges::find(scalars, type) != scalars.end()) return Kind::kNumpyScalar;
  return provided(type != &PyBaseObject_Type && adds_only_slots(type, &PyBaseObject_Type), Kind::kSlots);
}

std::span<PyObject*> items_of(PyObject* object) {
  if (PyList_Check(object) || PyTuple_Check(object))
    return {PySequence_Fast_ITEMS(object), size_t(Py_SIZE(object))};
  const size_t slots = (Py_TYPE(object)->tp_basicsize - sizeof(PyObject)) / sizeof(PyObject*);
  return {reinterpret_cast<PyObject**>(object + 1), slots};
}

}  // namespace onecopy::bindings::inherited
