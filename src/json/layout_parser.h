#pragma once

#include "json/chunk.h"
#include "store/encoder.h"

namespace onecopy::json {

// Encodes a chunk of records that a program wrote alike: the same text lies between their values,
// so it is compared and not parsed. The values are numbers, constants, plain ASCII strings and
// lists of them. False for any other chunk, wrong ones included; the encoder must then start again.
bool parse_by_layout(const Chunk& chunk, store::Encoder& encoder);

}  // namespace onecopy::json
