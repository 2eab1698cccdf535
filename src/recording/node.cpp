#include "recording/node.h"

namespace onecopy::recording {
namespace {

// A program may edit one image in a loop, and each input nests the calls one level deeper.
constexpr int kMostDepth = 64;

}  // namespace

Node::Node(Size size, int channels, std::vector<NodePtr> inputs, std::optional<Backdrop> backdrop)
    : size_(size), channels_(channels), inputs_(std::move(inputs)), backdrop_(backdrop) {
  for (const NodePtr& each : inputs_) {
    if (each->depth_ >= kMostDepth) each->pixels();
    depth_ = std::max(depth_, each->depth_ + 1);
  }
}

std::optional<Rgb> Node::color() const {
  return backdrop_ && backdrop_->inside.is_empty() ? std::optional(backdrop_->color) : std::nullopt;
}

Planes Node::pixels(Rect region, bool keeps) {
  note(region);
  if (kept_.count != 0 && region.within(kept_region_) == region)
    return kept_.part(region.relative_to(kept_region_));
  const Rect wanted = kept_.count != 0 ? whole() : widened(region);
  ++makers_;
  const Planes made = make(wanted);  // if this throws, the inputs only live longer
  --makers_;
  if (keeps || kept_.count != 0) {
    kept_ = made;
    kept_region_ = wanted;
    if (wanted == whole() && makers_ == 0) {
      inputs_.clear();
      depth_ = 1;
    }
  }
  return made.part(region.relative_to(wanted));
}

// What nobody else holds is not kept, so that its memory serves the next step.
Planes Node::input(size_t number, Rect region) {
  return inputs_[number]->pixels(region, inputs_[number].use_count() > 1);
}

}  // namespace onecopy::recording
