#pragma once

#include "bindings/bindings.h"
#include "engine/batch.h"

namespace onecopy::bindings {

// The batch's members as NumPy arrays and lists, each with one entry for a frame. Takes them over.
// `with_params` adds what the transforms sampled, for tests to give to other libraries.
nb::dict to_python(pipeline::Batch& batch, bool with_params);

}  // namespace onecopy::bindings
