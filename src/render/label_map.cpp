#include "render/label_map.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <numeric>

namespace onecopy::pipeline {
namespace {

std::array<uint8_t, 256> labels_by_value(LabelRule rule) {
  std::array<uint8_t, 256> labels{};
  std::iota(labels.begin(), labels.end(), 0);
  if (rule == LabelRule::kBinary) std::fill(labels.begin() + 1, labels.end(), 1);
  if (rule == LabelRule::kReduceZero) {
    std::iota(labels.begin() + 1, labels.end() - 1, 0);
    labels[0] = kIgnoredLabel;
  }
  return labels;
}

}  // namespace

void render_label_map(const image::View& labels, LabelRule rule, const Geometry& geometry,
                      image::Interpolation interpolation, uint8_t* out, image::Size padded) {
  const std::vector<int> columns = geometry.x().nearest(interpolation);
  const std::vector<int> rows = geometry.y().nearest(interpolation);
  const std::array<uint8_t, 256> label_of = labels_by_value(rule);
  std::memset(out, kIgnoredLabel, padded.pixels());
  for (size_t y = 0; y < rows.size(); ++y) {
    if (rows[y] < 0) continue;
    uint8_t* line = out + y * padded.width;
    if (y > 0 && rows[y] == rows[y - 1]) {
      std::memcpy(line, line - padded.width, columns.size());
      continue;
    }
    const uint8_t* source = labels.row(rows[y]);
    std::ranges::transform(columns, line, [&](int x) { return x < 0 ? kIgnoredLabel : label_of[source[x]]; });
  }
}

}  // namespace onecopy::pipeline
