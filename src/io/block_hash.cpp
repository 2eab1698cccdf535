#include "io/block_hash.h"

#include "os/simd_targets.h"
#include "store/hash.h"

// This comes after simd_targets.h.
#include <hwy/targets.h>

#if HWY_ARCH_X86_64

#include <immintrin.h>

#include <cstdlib>
#include <cstring>

// All of xxHash's functions are static here, so no other file can come to call these forms.
HWY_PUSH_ATTRIBUTES("avx2")
#define XXH_INLINE_ALL
#define XXH_VECTOR 2  // AVX2
#include <xxhash.h>

namespace {
uint64_t hash_with_avx2(const uint8_t* bytes, size_t size) { return XXH3_64bits(bytes, size); }
}  // namespace
HWY_POP_ATTRIBUTES

#endif

namespace onecopy::io {

uint64_t hash_of_block(Bytes block) {
#if HWY_ARCH_X86_64
  static const bool has_avx2 = (hwy::SupportedTargets() & HWY_AVX2) != 0;
  if (has_avx2) return hash_with_avx2(block.data(), block.size());
#endif
  return store::hash64(block);
}

}  // namespace onecopy::io
