#pragma once

#include <optional>

#include "bindings/bindings.h"
#include "os/file.h"
#include "store/encoder.h"
#include "store/hash.h"

namespace onecopy::bindings {

// Writes a store of the rows that `items` yields, (key, value) pairs if `is_dict`, as they come.
void write_store(const File& target, nb::handle items, const store::TableSpec& spec);

// Empty for a key that has no digest which is the same in every process.
std::optional<store::KeyDigest> digest_of(nb::handle key);

}  // namespace onecopy::bindings
