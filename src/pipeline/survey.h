#pragma once

#include <vector>

#include "pipeline/labels.h"
#include "pipeline/order.h"
#include "pipeline/views.h"

namespace onecopy::pipeline {

// What a pass over the whole source found.
struct Survey {
  Samples samples;
  size_t orphans = 0;  // annotations of no image
  size_t first_orphan = 0;
};

// Reads every record, so that a bad one is an error now and not hours into training. With `skips_empty`,
// an image with no annotation but crowds starts no sample. A `repeat_threshold` above 0 gives repeats.
Survey survey(const Source& source, const Views& views, const WantedLabels& wanted, bool skips_empty,
              double repeat_threshold);

}  // namespace onecopy::pipeline
