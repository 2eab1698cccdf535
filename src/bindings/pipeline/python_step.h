#pragma once

#include "bindings/bindings.h"
#include "transforms/sampler.h"

namespace onecopy::bindings {

// This transform calls a Python function. It holds only the function's number, since threads own no Python
// object.
struct PythonStep {
  uint64_t number;
  bool sees_labels;  // if not, it changes the pixels alone, and keeps their size
  void apply(pipeline::ParamSampler& sampler) const;
};

}  // namespace onecopy::bindings
