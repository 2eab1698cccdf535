// Estimates from a sample how much of a container a forked process copies by reading it. It only reads.
#pragma once

#include "bindings/bindings.h"

namespace onecopy::bindings::inherited {

// Bytes of the objects whose reference counts a reader writes.
struct Exposure {
  double avoidable = 0;  // by lending copies
  double aliased = 0;    // in parts that something else refers to
  double foreign = 0;    // in parts of other types
};

// Of a list, a tuple or a dict.
Exposure measure_exposure(PyObject* container);

}  // namespace onecopy::bindings::inherited
