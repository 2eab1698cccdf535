#pragma once

#include "bindings/to_python.h"

namespace onecopy::bindings {

// Whether `object` is exactly the JSON value at `cursor`, and has just one reference to it and to
// each list and dict inside it. It makes no objects. False also for what it does not know.
bool is_untouched(Decoder& decoder, store::Cursor& cursor, PyObject* object, int depth = 0);

}  // namespace onecopy::bindings
