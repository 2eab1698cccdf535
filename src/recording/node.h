#pragma once

#include <optional>
#include <vector>

#include "recording/planes.h"

namespace onecopy::recording {

class Node;
using NodePtr = std::shared_ptr<Node>;

// An image has this colour everywhere but in `inside`, which may be empty.
struct Backdrop {
  Rgb color;
  Rect inside;
};

// A node is an image as an operation on others. Its pixels never change, and are made only when asked for.
class Node {
 public:
  Node(Size size, int channels, std::vector<NodePtr> inputs = {}, std::optional<Backdrop> backdrop = {});
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  // Returns a region that is not empty, and keeps it. Once a second region is asked for it makes the whole
  // image, so that no pixel is made more than twice.
  Planes pixels(Rect region) { return pixels(region, true); }
  Planes pixels() { return pixels(whole()); }

  [[nodiscard]] Size size() const { return size_; }
  [[nodiscard]] Rect whole() const { return Rect::of(size_); }
  [[nodiscard]] int channels() const { return channels_; }
  [[nodiscard]] const std::optional<Backdrop>& backdrop() const { return backdrop_; }
  // Returns the colour of an image that has only one.
  [[nodiscard]] std::optional<Rgb> color() const;

 protected:
  // Returns exactly that region.
  virtual Planes make(Rect region) = 0;
  // Returns what to make for a first request. It holds the region.
  virtual Rect widened(Rect region) { return region; }
  // This is told of every request.
  virtual void note(Rect /*region*/) {}

  Planes input(size_t number, Rect region);
  // They are gone once the whole image is kept.
  [[nodiscard]] const std::vector<NodePtr>& inputs() const { return inputs_; }

 private:
  Planes pixels(Rect region, bool keeps);

  Size size_;
  int channels_;
  std::vector<NodePtr> inputs_;
  std::optional<Backdrop> backdrop_;
  int depth_ = 1;  // of the longest chain of inputs that may still have to be made
  // Pillow lets other threads run while it decodes a damaged file for us, and they may ask for this node too.
  int makers_ = 0;
  Rect kept_region_;
  Planes kept_;
};

}  // namespace onecopy::recording
