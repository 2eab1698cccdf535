#include "bindings/inherited/copies.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "bindings/inherited/arrays.h"

namespace onecopy::bindings::inherited {
namespace {

constexpr size_t kObjectBytes = 48;
constexpr size_t kDictEntryBytes = 40;
constexpr size_t kArrayHeaderBytes = 160;
constexpr size_t kRealNanoseconds = 10;
constexpr size_t kCopyNanoseconds = 80;
constexpr size_t kArrayNanoseconds = 150;
constexpr size_t kBytesPerNanosecond = 4;

// What tells apart two floats, strings, bytes or NumPy scalars of one type.
std::span<char> content_of(PyObject* object) {
  if (PyUnicode_CheckExact(object)) {
    return {static_cast<char*>(PyUnicode_DATA(object)),
            size_t(PyUnicode_GET_LENGTH(object)) * PyUnicode_KIND(object)};
  }
  if (PyBytes_CheckExact(object)) return {PyBytes_AS_STRING(object), size_t(PyBytes_GET_SIZE(object))};
  return {reinterpret_cast<char*>(object + 1), Py_TYPE(object)->tp_basicsize - sizeof(PyObject)};
}

PyObject* blank_like(PyObject* object, Kind kind) {
  if (kind == Kind::kText)
    return PyUnicode_New(PyUnicode_GET_LENGTH(object), PyUnicode_MAX_CHAR_VALUE(object));
  if (kind == Kind::kBytes) return PyBytes_FromStringAndSize(nullptr, PyBytes_GET_SIZE(object));
  return Py_TYPE(object)->tp_alloc(Py_TYPE(object), 0);
}

Verdict untouched_if(bool is_same) { return is_same ? Verdict::kUntouched : Verdict::kEdited; }

Verdict compare_contents(PyObject* original, PyObject* copy) {
  if (PyUnicode_CheckExact(copy) &&
      (!PyUnicode_IS_COMPACT(copy) || PyUnicode_KIND(copy) != PyUnicode_KIND(original)))
    return Verdict::kEdited;
  const std::span<char> before = content_of(original);
  const std::span<char> after = content_of(copy);
  return untouched_if(std::string_view(before.data(), before.size()) ==
                      std::string_view(after.data(), after.size()));
}

Verdict compare_items(PyObject* original, PyObject* copy, Place inside) {
  const std::span<PyObject*> before = items_of(original);
  const std::span<PyObject*> after = items_of(copy);
  if (before.size() != after.size()) return Verdict::kEdited;
  for (size_t i = 0; i < before.size(); ++i) {
    // A path never changes, but fills its empty slots with what it has worked out.
    if (before[i] == after[i] || (before[i] == nullptr && Py_TYPE(copy) == known_types().path)) continue;
    if (before[i] == nullptr || after[i] == nullptr) return Verdict::kEdited;
    if (const Verdict verdict = compare_copy(before[i], after[i], inside); verdict != Verdict::kUntouched)
      return verdict;
  }
  return Verdict::kUntouched;
}

struct DictCursor {
  bool advance(PyObject* dict) { return PyDict_Next(dict, &at, &key, &value) != 0; }

  Py_ssize_t at = 0;
  PyObject* key = nullptr;
  PyObject* value = nullptr;
};

Verdict compare_dicts(PyObject* original, PyObject* copy, Place inside) {
  Verdict verdict = untouched_if(PyDict_GET_SIZE(original) == PyDict_GET_SIZE(copy));
  for (DictCursor before, after;
       verdict == Verdict::kUntouched && before.advance(original) && after.advance(copy);) {
    verdict = compare_copy(before.key, after.key, inside);
    if (verdict == Verdict::kUntouched) verdict = compare_copy(before.value, after.value, inside);
  }
  return verdict;
}

}  // namespace

nb::object Copier::copy(PyObject* object, Place place) {
  const Kind kind = kind_of(object, place);
  if (kind == Kind::kReal || kind == Kind::kLongList) {
    if (kind == Kind::kLongList) long_lists.push_back(object);
    const bool is_scalar = PyUnicode_CheckExact(object) || PyLong_CheckExact(object);
    has_foreign_parts |= !is_scalar && Py_REFCNT(object) <= kMaxReferences;
    nanoseconds += kRealNanoseconds;
    return nb::borrow(object);
  }
  bytes += kObjectBytes;
  nanoseconds += kCopyNanoseconds;
  switch (kind) {
    case Kind::kInteger:
      return own(PyLong_FromLongLong(PyLong_AsLongLong(object)));
    case Kind::kFloat:
      return own(PyFloat_FromDouble(PyFloat_AS_DOUBLE(object)));
    case Kind::kArray:
      bytes += kArrayHeaderBytes + array_bytes(object);
      nanoseconds += kArrayNanoseconds + array_bytes(object) / kBytesPerNanosecond;
      return copy_array(object);
    case Kind::kTuple:
      return copy_tuple(object, place);
    case Kind::kList:
      return copy_items(object, PyList_New(PyList_GET_SIZE(object)), place);
    case Kind::kSlots:
      return copy_items(object, blank_like(object, kind), place);
    case Kind::kDict:
      return copy_dict(object, place);
    default: {
      nb::object scalar = own(blank_like(object, kind));
      const std::span<char> content = content_of(object);
      std::ranges::copy(content, content_of(scalar.ptr()).data());
      bytes += content.size();
      nanoseconds += content.size() / kBytesPerNanosecond;
      return scalar;
    }
  }
}

nb::object Copier::copy_items(PyObject* source, PyObject* empty, Place place) {
  nb::object target = own(empty);
  const Place inside = place.inside(source);
  const std::span<PyObject*> from = items_of(source);
  const std::span<PyObject*> to = items_of(empty);
  bytes += from.size_bytes();
  for (size_t i = 0; i < from.size(); ++i) {
    if (from[i] != nullptr) to[i] = copy(from[i], inside).release().ptr();
  }
  return target;
}

nb::object Copier::copy_tuple(PyObject* tuple, Place place) {
  nb::object plain = copy_items(tuple, PyTuple_New(PyTuple_GET_SIZE(tuple)), place);
  if (PyTuple_CheckExact(tuple)) return plain;
  return own(PyTuple_Type.tp_new(Py_TYPE(tuple), nb::make_tuple(plain).ptr(), nullptr));
}

nb::object Copier::copy_dict(PyObject* dict, Place place) {
  nb::object target = own(PyDict_New());
  const Place inside = place.inside(dict);
  for (DictCursor entry; entry.advance(dict);) {
    check(PyDict_SetItem(target.ptr(), copy(entry.key, inside).ptr(), copy(entry.value, inside).ptr()));
    bytes += kDictEntryBytes;
    nanoseconds += kCopyNanoseconds;
  }
  return target;
}

Verdict compare_copy(PyObject* original, PyObject* copy, Place place) {
  if (original == copy) return Verdict::kUntouched;
  if (Py_TYPE(original) != Py_TYPE(copy)) return Verdict::kEdited;
  if (Py_REFCNT(copy) > 1) return Verdict::kHeld;
  switch (kind_of(original, place)) {
    case Kind::kReal:
    case Kind::kLongList:
      return Verdict::kEdited;
    case Kind::kInteger: {
      int overflow = 0;  // which gives -1, and no integer that is copied is -1
      return untouched_if(PyLong_AsLongLongAndOverflow(copy, &overflow) == PyLong_AsLongLong(original));
    }
    case Kind::kArray:
      return can_copy_array(copy) ? untouched_if(arrays_are_same(original, copy)) : Verdict::kHeld;
    case Kind::kTuple:
    case Kind::kList:
    case Kind::kSlots:
      return compare_items(original, copy, place.inside(original));
    case Kind::kDict:
      return compare_dicts(original, copy, place.inside(original));
    default:
      return compare_contents(original, copy);
  }
}

}  // namespace onecopy::bindings::inherited
