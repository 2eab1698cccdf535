#pragma once

#include <functional>

#include "recording/cached_planes.h"
#include "recording/node.h"

namespace onecopy::recording {

// This gives all of a file's pixels as Pillow decodes them.
using PillowDecode = std::function<Planes()>;

// Returns an image that decodes only what is asked of it, or null unless the file is a JPEG of that size for
// which Pillow could raise no error. `fallback` must keep `file` alive. It serves if the scan has damage.
// With `cached`, a sound file is decoded in full once, and from then on only the rows needed are read.
NodePtr deferred_jpeg(Bytes file, Size size, int channels, PillowDecode fallback,
                      std::optional<CachedPlanes> cached = {});

}  // namespace onecopy::recording
