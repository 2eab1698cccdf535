#include "recording/cached_planes.h"

namespace onecopy::recording {
namespace {

Planes laid_out(Size size, int channels, const std::shared_ptr<uint8_t>& memory, size_t offset) {
  Planes planes{size, channels, {}};
  const size_t width = size.width;
  for (int channel = 0; channel < channels; ++channel)
    planes.planes[channel] = {memory.get() + offset + width * channel, width * channels, memory};
  return planes;
}

}  // namespace

std::optional<Planes> CachedPlanes::read(Size size, int channels, Rect region) const {
  constexpr size_t kBlock = io::CacheEntry::kBlockBytes;
  const auto entry = set_->open(key_);
  if (!entry || entry->size() != size.pixels() * channels) return std::nullopt;
  const size_t row_bytes = size_t(size.width) * channels;
  const size_t begin = region.y.begin * row_bytes;
  const size_t end = region.y.end * row_bytes;
  const auto memory = take_memory(end - begin + 2 * kBlock);
  if (!entry->read_blocks(begin, end, memory.get())) return std::nullopt;
  const Planes rows = laid_out({size.width, region.y.size()}, channels, memory, begin % kBlock);
  return rows.part({region.x, {0, region.y.size()}});
}

bool CachedPlanes::accepts(Size size, int channels) const {
  return set_->accepts(key_, size.pixels() * channels);
}

Planes CachedPlanes::allocate(Size size, int channels) {
  return laid_out(size, channels, take_memory(size.pixels() * channels), 0);
}

void CachedPlanes::write(const Planes& pixels) const {
  set_->write(key_, {}, {pixels[0].data, pixels.size.pixels() * pixels.count});
}

}  // namespace onecopy::recording
