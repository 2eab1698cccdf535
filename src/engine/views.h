#pragma once

#include <optional>
#include <vector>

#include "records/source.h"
#include "transforms/random.h"

namespace onecopy::pipeline {

// This says which images make up one sample. A sample goes by the row of the first.
struct Views {
  // A video's references are drawn from these frames, as in mmtracking.
  struct References {
    int before;
    int after;
    bool is_bilateral;
    bool leaves_key_out;
  };

  // Tells whether a sample starts at this row. Throws a BadRecord for one that cannot say.
  [[nodiscard]] bool starts_sample(const RecordSource& source, size_t row) const;
  [[nodiscard]] std::vector<uint32_t> rows(const RecordSource& source, uint32_t first, Random random) const;

  uint32_t count = 1;
  // Without them, a sample is `count` rows in a row.
  std::optional<References> references;
  std::shared_ptr<const RecordsById> images_by_video;
};

}  // namespace onecopy::pipeline
