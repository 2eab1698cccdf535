#pragma once

#include "engine/order.h"
#include "engine/views.h"
#include "records/validate.h"

namespace onecopy::pipeline {

// Returns the samples among validated images. One that cannot say its place in a video goes to `sink`, and is
// marked as spoiled. With `skips_empty`, an image with no annotation but crowds starts no sample. A
// `repeat_threshold` above 0 gives repeats.
Samples select_samples(const RecordSource& source, const Views& views, std::span<ValidatedImage> images,
                       FaultSink& sink, bool skips_empty, double repeat_threshold);

}  // namespace onecopy::pipeline
