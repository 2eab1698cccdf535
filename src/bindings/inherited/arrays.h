// Reads and makes NumPy arrays without linking NumPy, and without writing to the array that is read.
#pragma once

#include "bindings/bindings.h"

namespace onecopy::bindings::inherited {

// `api` is NumPy's _ARRAY_API capsule. Until this is called, or if the ABI is unknown, nothing is an array.
void use_numpy(nb::handle api);

bool is_array(PyObject* object);

// Whether it is small, holds no objects, and no other object can reach its memory.
bool can_copy_array(PyObject* array);

size_t array_bytes(PyObject* array);

// With the same strides and flags, and a base of its own if `array` has one.
nb::object copy_array(PyObject* array);

// For two arrays that can be copied.
bool arrays_are_same(PyObject* first, PyObject* second);

}  // namespace onecopy::bindings::inherited
