#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "store/reader.h"

namespace onecopy::checks {

// The rows of annotations, by the kind of fault. The names are those of onecopy._diagnose.kinds.
using Flagged = std::map<std::string, std::vector<uint32_t>>;

// Checks the box and the segmentation of every annotation in a COCO-style table, against the size of
// its image where that is known. `images` must have an index on "id".
Flagged check_shapes(const store::Store& store, uint64_t annotations, std::optional<uint64_t> images);

}  // namespace onecopy::checks
