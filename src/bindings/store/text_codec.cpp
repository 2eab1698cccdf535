#include "bindings/store/text_codec.h"

#include <memory>

#include "bindings/gil.h"
#include "bindings/python_calls.h"

namespace onecopy::bindings {

json::Transcoder python_transcoder(Bytes start) {
  PyObject* made = nullptr;
  run_with_gil(Fault::kBadInput, [&] {
    nb::object function = call_python(python_function("onecopy._text", "transcoder_for"), to_bytes(start));
    if (!function.is_none()) made = function.release().ptr();
  });
  if (made == nullptr) return {};
  const std::shared_ptr<PyObject> function(
      made, [](PyObject* object) { run_with_gil(Fault::kSystem, [&] { Py_DECREF(object); }); });
  return [function](Bytes piece, Buffer& utf8) {
    run_with_gil(Fault::kBadInput, [&] {
      const auto text = nb::cast<nb::bytes>(call_python(function.get(), to_bytes(piece)));
      utf8.append(as_bytes({text.c_str(), text.size()}));
    });
  };
}

}  // namespace onecopy::bindings
