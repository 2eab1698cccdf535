// The slow path: it reads just what Python's json module reads, NaN and lone surrogates included,
// and it alone says where and why a text is wrong.
#pragma once

#include <optional>
#include <string>

#include "json/chunk.h"
#include "store/encoder.h"

namespace onecopy::json {

// Adds the chunk's rows to the encoder's block. Throws SyntaxError.
void parse_exactly(const Chunk& chunk, store::Encoder& encoder);

// `text` is padded and begins with a delimiter. Finds where the next item's value starts, past the
// key if it has one. Empty if the text is wrong or ends before that.
std::optional<size_t> find_value(Bytes text, bool has_key, std::string& key);

// Whether the start of a chunk has an error that no more text could mend.
bool has_syntax_error(const Chunk& start);

}  // namespace onecopy::json
