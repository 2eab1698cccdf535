#pragma once

#include "os/file.h"

namespace onecopy::io {

// Returns store::hash64(block), with AVX2 where the processor has it. Without that, checking a cached image
// takes nearly as long as copying it.
uint64_t hash_of_block(Bytes block);

}  // namespace onecopy::io
