#pragma once

#include <array>
#include <optional>
#include <unordered_map>

#include "image/image.h"

namespace onecopy::image {

// This table has the label that each colour, and each grey value or palette index, of a data set's masks
// stands for. Once filled, any number of threads may use it.
class LabelColors {
 public:
  void add(Rgb color, uint8_t label) { labels_[key_of(color)] = label; }
  // A value that was not added is its own label.
  void add_value(uint8_t value, uint8_t label);
  // Tells whether it has no colours.
  [[nodiscard]] bool is_empty() const { return labels_.empty(); }

  // Fills `labels` with one channel, or stops at the first colour that has no label and returns it.
  // With an empty list, each grey counts as that value.
  [[nodiscard]] std::optional<Rgb> to_labels(const View& rgb, Image& labels) const;
  // Returns the labels of one channel of values: `values` itself if none was added, or else a view of
  // `labels`.
  [[nodiscard]] View values_as_labels(const View& values, Image& labels) const;

 private:
  static uint32_t key_of(Rgb color) { return color[0] << 16 | color[1] << 8 | color[2]; }
  [[nodiscard]] std::optional<uint8_t> label_of(Rgb color) const;

  std::unordered_map<uint32_t, uint8_t> labels_;
  std::optional<std::array<uint8_t, 256>> by_value_;
};

}  // namespace onecopy::image
