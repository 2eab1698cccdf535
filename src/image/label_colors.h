#pragma once

#include <optional>
#include <unordered_map>

#include "image/image.h"

namespace onecopy::image {

// A data set's colour list: the label that each colour of its masks stands for. Once filled, any number of
// threads may use it.
class LabelColors {
 public:
  void add(Rgb color, uint8_t label) { labels_[key_of(color)] = label; }
  [[nodiscard]] bool is_empty() const { return labels_.empty(); }

  // Fills `labels` with one channel, or stops at the first colour that has no label and returns it.
  // With an empty list, each grey stands for its own value.
  [[nodiscard]] std::optional<Rgb> to_labels(const View& rgb, Image& labels) const;

 private:
  static uint32_t key_of(Rgb color) { return color[0] << 16 | color[1] << 8 | color[2]; }
  [[nodiscard]] std::optional<uint8_t> label_of(Rgb color) const;

  std::unordered_map<uint32_t, uint8_t> labels_;
};

}  // namespace onecopy::image
