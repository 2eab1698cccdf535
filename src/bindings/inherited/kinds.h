// Decides which parts of an inherited record may be copied. It only reads, and runs no Python code.
#pragma once

#include <span>
#include <vector>

#include "bindings/bindings.h"

namespace onecopy::bindings::inherited {

// An object with more references is a constant, which programs may compare by identity. There are few.
constexpr Py_ssize_t kMaxReferences = 16;
constexpr int kMaxRecordDepth = 24;

enum class Kind : uint8_t {
  kReal,      // handed out as it is
  kLongList,  // handed out as it is, and lends its own records in turn
  kInteger,
  kFloat,
  kText,
  kBytes,
  kNumpyScalar,
  kArray,
  kTuple,
  kList,
  kDict,
  kSlots,  // an instance that has nothing but __slots__
};

// Where an object lies in its record.
struct Place {
  int depth = 0;
  bool is_in_shared_tuple = false;  // so that a single reference does not make it private

  bool shares(PyObject* object) const { return is_in_shared_tuple || Py_REFCNT(object) > 1; }
  Place inside(PyObject* container) const { return {depth + 1, shares(container)}; }
};

struct KnownTypes {
  std::vector<PyTypeObject*> numpy_scalars;
  PyTypeObject* path = nullptr;
};

KnownTypes& known_types();

Kind kind_of(PyObject* object, Place place);

// Of a list, a tuple or an instance of kind kSlots, whose unset slots are null.
std::span<PyObject*> items_of(PyObject* object);

}  // namespace onecopy::bindings::inherited
