#include "render/label_map.h"

#include <algorithm>
#include <cstring>

namespace onecopy::pipeline {

void render_label_map(const image::View& labels, bool reduces_zero_label, const Geometry& geometry,
                      image::Interpolation interpolation, uint8_t* out, image::Size padded) {
  const std::vector<int> columns = geometry.x().nearest(interpolation);
  const std::vector<int> rows = geometry.y().nearest(interpolation);
  std::memset(out, kIgnoredLabel, padded.pixels());
  for (size_t y = 0; y < rows.size(); ++y) {
    if (rows[y] < 0) continue;
    uint8_t* line = out + y * padded.width;
    if (y > 0 && rows[y] == rows[y - 1]) {
      std::memcpy(line, line - padded.width, columns.size());
      continue;
    }
    const uint8_t* source = labels.row(rows[y]);
    std::ranges::transform(columns, line, [source](int x) { return x < 0 ? kIgnoredLabel : source[x]; });
    if (!reduces_zero_label) continue;
    // 0 wraps round to the ignored label.
    std::transform(line, line + columns.size(), line,
                   [](uint8_t label) { return label == kIgnoredLabel ? label : uint8_t(label - 1); });
  }
}

}  // namespace onecopy::pipeline
