#pragma once

#include <memory>

#include "bindings/store/table.h"
#include "engine/recipe.h"

namespace onecopy::bindings {

// A dataset's records, for Python and for the threads.
struct Records {
  [[nodiscard]] const pipeline::RecordSource& source() const { return *dataset.source; }
  [[nodiscard]] nb::object decode(const store::Value& value) const {
    store::Cursor cursor = value.cursor();
    return decoder->decode(cursor);
  }

  std::shared_ptr<Decoder> decoder;
  pipeline::Dataset dataset;
  nb::str annotations_key{"annotations"};
};

}  // namespace onecopy::bindings
