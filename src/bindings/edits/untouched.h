#pragma once

#include <optional>

#include "bindings/store/to_python.h"

namespace onecopy::bindings {

// Whether `object` is exactly the JSON value at `cursor`, and has just one reference to it and to
// each list and dict inside it. It makes no objects. False also for what it does not know.
bool is_untouched(Decoder& decoder, store::Cursor& cursor, PyObject* object, int depth = 0);

// The same for a dict that may have gained members at its end: the number of those that it had.
std::optional<size_t> untouched_members(Decoder& decoder, store::Cursor cursor, PyObject* object);

}  // namespace onecopy::bindings
