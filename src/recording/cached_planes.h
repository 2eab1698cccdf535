#pragma once

#include <optional>

#include "io/cache_set.h"
#include "recording/planes.h"

namespace onecopy::recording {

// This is one image's place in the machine's pixel cache. An entry has the first row of each plane, then the
// second row of each, and so on. So a band of rows is one read, and needs no other copy.
class CachedPlanes {
 public:
  // The key must tell the image's size and channels too, as a digest of its file does.
  CachedPlanes(std::shared_ptr<const io::CacheSet> set, std::string key)
      : set_(std::move(set)), key_(std::move(key)) {}

  // Returns nothing if the entry is missing, or those rows of it are damaged.
  [[nodiscard]] std::optional<Planes> read(Size size, int channels, Rect region) const;
  [[nodiscard]] bool accepts(Size size, int channels) const;

  // Returns planes in an entry's layout. Their rows have no padding, so nothing may be written past them.
  static Planes allocate(Size size, int channels);
  // The planes are from allocate().
  void write(const Planes& pixels) const;

 private:
  std::shared_ptr<const io::CacheSet> set_;
  std::string key_;
};

}  // namespace onecopy::recording
