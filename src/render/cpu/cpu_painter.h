#pragma once

#include "render/painter.h"

namespace onecopy::pipeline {

// Returns the painter that works at once, on the calling thread and in the host's memory. It has no state, so
// any number of threads may use it.
Painter& cpu_painter();

}  // namespace onecopy::pipeline
