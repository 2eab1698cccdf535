#include "store/pieces.h"

#include <algorithm>

#include "os/error.h"
#include "store/hash.h"
#include "store/reader.h"

namespace onecopy::store {
namespace {

Bytes piece_of(Bytes block, int bits, size_t piece) {
  const Bytes rest = block.subspan(piece << bits);
  return rest.first(std::min(rest.size(), size_t{1} << bits));
}

}  // namespace

void append_piece_checksums(Bytes block, int piece_bits, Buffer& out) {
  for (size_t piece = 0; piece < piece_count(block.size(), piece_bits); ++piece) {
    out.put(hash64(piece_of(block, piece_bits, piece)));
  }
}

void Pieces::verify(size_t piece) const {
  const Bytes content = piece_of(block, bits, piece);
  if (hash64(content) != checksums[piece]) {
    store->damaged(concat("the ", content.size(), " bytes from byte ", store->offset_of(content.data()),
                          " do not match their checksum"));
  }
  verified[piece].store(true, std::memory_order_relaxed);
}

}  // namespace onecopy::store
