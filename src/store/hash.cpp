#include "store/hash.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <future>
#include <vector>

#include "os/buffer.h"

namespace onecopy::store {

uint64_t hash64(Bytes bytes) { return XXH3_64bits(bytes.data(), bytes.size()); }

Hash128 hash128(Bytes bytes) {
  XXH128_canonical_t canonical;
  XXH128_canonicalFromHash(&canonical, XXH3_128bits(bytes.data(), bytes.size()));
  return std::bit_cast<Hash128>(canonical);
}

Hash128 hash_file(const File& file, int threads) {
  constexpr size_t kPiece = size_t{256} << 10;
  std::vector<Hash128> pieces(file.size() / kPiece + 1);
  std::atomic<size_t> next = 0;
  const auto work = [&] {
    Buffer buffer;
    buffer.resize(kPiece);
    for (size_t piece = next++; piece < pieces.size(); piece = next++) {
      pieces[piece] = hash128({buffer.data(), file.read_at(piece * kPiece, {buffer.data(), kPiece})});
    }
  };
  std::vector<std::future<void>> helpers;
  for (size_t i = 1; i < std::min<size_t>(threads, pieces.size()); ++i) {
    helpers.push_back(std::async(std::launch::async, work));
  }
  work();
  for (auto& helper : helpers) helper.get();
  return hash128({reinterpret_cast<const uint8_t*>(pieces.data()), pieces.size() * sizeof(Hash128)});
}

KeyDigest KeyDigest::of_float(double value) {
  if (value >= -0x1p63 && value < 0x1p63 && value == std::trunc(value)) return of_integer(int64_t(value));
  return {mix(std::bit_cast<uint64_t>(value)), false};
}

}  // namespace onecopy::store
