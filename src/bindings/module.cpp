#include "bindings/bindings.h"
#include "bindings/python_calls.h"

namespace onecopy::bindings {
namespace {

const char* class_name(Fault fault) {
  switch (fault) {
    case Fault::kMissingFile:
      return "MissingFileError";
    case Fault::kBadInput:
      return "InputError";
    case Fault::kDamagedStore:
      return "DamagedStoreError";
    case Fault::kBadImage:
      return "ImageError";
    default:
      return "FileError";
  }
}

void translate(const std::exception_ptr& thrown, void* /*payload*/) {
  try {
    std::rethrow_exception(thrown);
  } catch (const Error& error) {
    const nb::object exception = to_exception(error);
    PyErr_SetObject(exception.type().ptr(), exception.ptr());
  }
}

}  // namespace

nb::object to_exception(const Error& error) {
  return nb::module_::import_("onecopy._errors").attr(class_name(error.fault()))(to_text(error.what()));
}

}  // namespace onecopy::bindings

NB_MODULE(_core, module) {  // NOLINT(performance-unnecessary-value-param)
  // A training script may well exit while a daemon thread still holds a store.
  nanobind::set_leak_warnings(false);
  nanobind::register_exception_translator(onecopy::bindings::translate);
  onecopy::bindings::guard_python_calls(module);
  onecopy::bindings::bind_os(module);
  onecopy::bindings::bind_plain(module);
  onecopy::bindings::bind_inherited(module);
  onecopy::bindings::bind_store(module);
  onecopy::bindings::bind_rows(module);
  onecopy::bindings::bind_storage(module);
  onecopy::bindings::bind_image(module);
  onecopy::bindings::bind_recording(module);
  onecopy::bindings::bind_pixel_cache(module);
  onecopy::bindings::bind_records(module);
  onecopy::bindings::bind_transforms(module);
  onecopy::bindings::bind_pipeline(module);
  onecopy::bindings::bind_points(module);
  onecopy::bindings::bind_kernel(module);
  onecopy::bindings::bind_yolo(module);
}
