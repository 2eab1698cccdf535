#include "engine/window.h"

namespace onecopy::pipeline {

std::vector<std::shared_ptr<Input>> Window::inputs(const std::shared_ptr<const Recipe>& recipe,
                                                   const Positions& positions) {
  if (recipe != recipe_ || positions.epoch != epoch_) inputs_.clear();
  std::vector<std::shared_ptr<Input>> found;
  found.reserve(positions.keys.size());
  for (const Key key : positions.keys) {
    const size_t position = positions.start + found.size();
    const bool is_known = position >= start_ && position - start_ < inputs_.size();
    found.push_back(is_known ? inputs_[position - start_] : std::make_shared<Input>(recipe, row_of(key)));
  }
  recipe_ = recipe;
  epoch_ = positions.epoch;
  start_ = positions.start;
  return inputs_ = std::move(found);
}

}  // namespace onecopy::pipeline
