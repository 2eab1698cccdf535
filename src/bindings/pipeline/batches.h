#pragma once

#include <unordered_map>

#include "bindings/bindings.h"
#include "engine/finished_batch.h"

namespace onecopy::bindings {

// Returns one image's instances, by the names of a batch's fields. The arrays take over the labels' memory.
nb::dict arrays_of(pipeline::Labels& labels, const pipeline::WantedLabels& wanted);

// A finished batch in Python. Each vector moves into an array when that is first asked for, so an array
// that the program keeps holds no other memory.
struct HeldBatch {
  explicit HeldBatch(pipeline::FinishedBatch finished)
      : batch(std::move(finished)), image_count(batch.rows.size()) {}

  pipeline::FinishedBatch batch;
  size_t image_count;
  std::unordered_map<const void*, nb::object> arrays;  // by the address of the batch's member
};

// Binds all of the class but its constructor.
nb::class_<HeldBatch> bind_finished_batch(nb::module_& module);

}  // namespace onecopy::bindings
