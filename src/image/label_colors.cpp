#include "image/label_colors.h"

#include <algorithm>
#include <numeric>

namespace onecopy::image {

void LabelColors::add_value(uint8_t value, uint8_t label) {
  if (!by_value_) {
    by_value_.emplace();
    std::iota(by_value_->begin(), by_value_->end(), 0);
  }
  (*by_value_)[value] = label;
}

View LabelColors::values_as_labels(const View& values, Image& labels) const {
  if (!by_value_) return values;
  const std::array<uint8_t, 256>& by_value = *by_value_;
  labels.resize(values.size, 1);
  for (int y = 0; y < values.size.height; ++y) {
    std::transform(values.row(y), values.row(y) + values.size.width, labels.row(y),
                   [&](uint8_t value) { return by_value[value]; });
  }
  return labels.view();
}

std::optional<uint8_t> LabelColors::label_of(Rgb color) const {
  if (is_empty()) {
    const bool is_grey = color[0] == color[1] && color[1] == color[2];
    if (!is_grey) return std::nullopt;
    return by_value_ ? (*by_value_)[color[0]] : color[0];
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
