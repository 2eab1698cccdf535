#pragma once

#include <cstdint>
#include <string_view>

#include "os/file.h"
#include "store/format.h"
#include "store/mix.h"

namespace onecopy::store {

uint64_t hash64(Bytes bytes);
Hash128 hash128(Bytes bytes);

// Identifies a file's content, reading it on `threads` threads. The result does not depend on them.
Hash128 hash_file(const File& file, int threads);

// What an index knows of a key. Keys that Python finds equal (1, 1.0, True) have equal digests.
struct KeyDigest {
  uint64_t bits = 0;
  bool is_integer = false;  // then equal bits prove equal keys

  static KeyDigest of_integer(int64_t value) { return {mix(value), true}; }
  static KeyDigest of_float(double value);
  static KeyDigest of_text(Bytes text) { return {hash64(text), false}; }
  static KeyDigest of_other() { return {~uint64_t{0}, false}; }
  [[nodiscard]] KeyDigest followed_by(KeyDigest item) const { return {mix(bits * 3 + item.bits), false}; }
};

}  // namespace onecopy::store
