#include "image/label_colors.h"

namespace onecopy::image {

std::optional<uint8_t> LabelColors::label_of(Rgb color) const {
  if (is_empty()) {
    const bool is_grey = color[0] == color[1] && color[1] == color[2];
    return is_grey ? std::optional(color[0]) : std::nullopt;
  }
  const auto found = labels_.find(key_of(color));
  return found == labels_.end() ? std::nullopt : std::optional(found->second);
}

std::optional<Rgb> LabelColors::to_labels(const View& rgb, Image& labels) const {
  labels.resize(rgb.size, 1);
  // A mask is long runs of one colour, so only a change is looked up.
  uint32_t last_key = UINT32_MAX;
  uint8_t last_label = 0;
  for (int y = 0; y < rgb.size.height; ++y) {
    const uint8_t* colors = rgb.row(y);
    uint8_t* row = labels.row(y);
    for (size_t x = 0; x < size_t(rgb.size.width); ++x) {
      const auto color = load<Rgb>(colors + 3 * x);
      if (key_of(color) != last_key) {
        const std::optional<uint8_t> label = label_of(color);
        if (!label) return color;
        last_key = key_of(color);
        last_label = *label;
      }
      row[x] = last_label;
    }
  }
  return std::nullopt;
}

}  // namespace onecopy::image
