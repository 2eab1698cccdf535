#pragma once

#include <atomic>
#include <cstdint>

#include "os/buffer.h"

namespace onecopy::store {

class Store;

// How many checksums a block has beside the directory's: none if it is a single piece.
constexpr uint64_t piece_count(uint64_t size, int piece_bits) {
  return piece_bits == 0 || size <= uint64_t{1} << piece_bits ? 0 : ((size - 1) >> piece_bits) + 1;
}

void append_piece_checksums(Bytes block, int piece_bits, Buffer& out);

// A block that is checked a piece at a time, as it is read. Valid while its store lives.
struct Pieces {
  void check(Bytes part) const {
    if (part.empty()) return;
    const size_t start = part.data() - block.data();
    for (size_t piece = start >> bits; piece <= (start + part.size() - 1) >> bits; ++piece) {
      if (!verified[piece].load(std::memory_order_relaxed)) verify(piece);
    }
  }
  void verify(size_t piece) const;

  const Store* store;
  Bytes block;
  int bits;
  const uint64_t* checksums;
  std::atomic<bool>* verified;
};

}  // namespace onecopy::store
