// Copies an inherited record through borrowed references, so that its pages stay shared.
#pragma once

#include <vector>

#include "bindings/inherited/kinds.h"

namespace onecopy::bindings::inherited {

// Copies one record. It runs no Python code, provided that the collector is off.
class Copier {
 public:
  nb::object copy(PyObject* object, Place place = {});

  size_t bytes = 0;  // roughly, of the copy
  // Roughly, to make, compare and free it. Counted and not timed, so that a busy machine changes nothing.
  size_t nanoseconds = 0;
  bool has_foreign_parts = false;  // real ones, whose lifetime the program may notice
  std::vector<PyObject*> long_lists;

 private:
  nb::object copy_items(PyObject* source, PyObject* empty, Place place);
  nb::object copy_tuple(PyObject* tuple, Place place);
  nb::object copy_dict(PyObject* dict, Place place);
};

enum class Verdict : uint8_t {
  kUntouched,  // the program could not tell if the original took its place
  kHeld,       // something else refers to a part of it
  kEdited,
};

Verdict compare_copy(PyObject* original, PyObject* copy, Place place = {});

}  // namespace onecopy::bindings::inherited
