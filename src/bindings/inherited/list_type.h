// The type that an inherited list takes on. It has a list's layout and methods, and passes for `list`
// wherever Python allows. Only reading by index and iterating differ: they go through the lender.
#pragma once

#include "bindings/bindings.h"

namespace onecopy::bindings::inherited {

PyTypeObject* lending_list_type();

}  // namespace onecopy::bindings::inherited
