// One pass judges every record, for the pipeline and for the commands. They differ in their sinks.
#pragma once

#include <map>
#include <span>
#include <vector>

#include "records/annotation.h"

namespace onecopy::pipeline {

struct ValidatedImage {
  image::Size size;  // empty if it is not known
  bool is_spoiled = false;
  bool is_annotated = false;    // with a label, a label map, or a sound annotation that is no crowd
  bool has_usable_box = false;  // one of those annotations has an area
};

struct Validation {
  // The pipeline leaves crowds out unless it is asked for them, and some tools mark every mask as one.
  [[nodiscard]] bool is_mostly_crowds() const { return 2 * crowds > annotations; }
  [[nodiscard]] bool has_fractions_for_boxes() const { return has_box_under_a_pixel && !has_box_in_pixels; }

  std::vector<ValidatedImage> images;
  size_t annotations = 0;
  size_t spoiled_annotations = 0;
  size_t crowds = 0;
  size_t negative_boxes = 0;  // with a side under 0, as when two corners are swapped
  size_t orphans = 0;         // annotations of no image
  size_t first_orphan = 0;
  std::map<uint32_t, size_t> usable_boxes;  // by label
  bool has_box_under_a_pixel = false;
  bool has_box_in_pixels = false;
};

// This says what decoding found of an image, where the caller has done that.
struct DecodedImage {
  image::Size size;
  bool has_failed = false;  // which the caller has reported
};

// `decoded` is empty, or has an entry for each image. Its sizes stand in for those that records lack.
// The result, and what the sink hears, do not depend on `threads`.
Validation validate(const RecordSource& source, const WantedLabels& wanted, FaultSink& sink, int threads,
                    std::span<const DecodedImage> decoded = {});

}  // namespace onecopy::pipeline
