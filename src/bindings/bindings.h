#pragma once

#include <nanobind/nanobind.h>

#include <string>

#include "os/buffer.h"
#include "os/error.h"

namespace onecopy::bindings {

namespace nb = nanobind;

void bind_image(nb::module_& module);
void bind_inherited(nb::module_& module);
void bind_kernel(nb::module_& module);
void bind_os(nb::module_& module);
void bind_pipeline(nb::module_& module);
void bind_pixel_cache(nb::module_& module);
void bind_plain(nb::module_& module);
void bind_points(nb::module_& module);
void bind_recording(nb::module_& module);
void bind_records(nb::module_& module);
void bind_rows(nb::module_& module);
void bind_storage(nb::module_& module);
void bind_store(nb::module_& module);
void bind_transforms(nb::module_& module);
void bind_yolo(nb::module_& module);

// Takes over the result of a C API call, and throws if the call failed.
inline nb::object own(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

inline void check(int status) {
  if (status < 0) throw nb::python_error();
}

// Paths cross as bytes, because they need not be valid text.
inline std::string to_string(const nb::bytes& bytes) { return {bytes.c_str(), bytes.size()}; }

inline nb::bytes to_bytes(Bytes bytes) { return nb::bytes(bytes.data(), bytes.size()); }

// A message, which may quote a path that is not valid text.
inline nb::object to_text(std::string_view message) {
  return own(PyUnicode_DecodeUTF8(message.data(), Py_ssize_t(message.size()), "backslashreplace"));
}

// The exception of onecopy._errors that stands for `error`.
nb::object to_exception(const Error& error);

}  // namespace onecopy::bindings
