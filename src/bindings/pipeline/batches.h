#pragma once

#include "bindings/bindings.h"
#include "engine/batch.h"

namespace onecopy::bindings {

// One image's instances, by the names of a batch's fields. The arrays take over the labels' memory.
nb::dict arrays_of(pipeline::Labels& labels, const pipeline::WantedLabels& wanted);

// What vision/_delivery.py makes a batch of. The arrays share the batch's memory, and take over its labels.
nb::dict to_python(pipeline::Batch& batch);

}  // namespace onecopy::bindings
