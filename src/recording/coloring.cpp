#include <cmath>
#include <functional>

#include "image/kernels.h"
#include "recording/operations.h"

namespace onecopy::recording {
namespace {

// Each of its pixels follows from those at the same place in its one or two inputs.
class Colored : public Node {
 public:
  using Run = std::function<void(const Planes& first, const Planes& second, const Planes& out)>;

  Colored(Size size, int channels, std::vector<NodePtr> images, Run run)
      : Node(size, channels, std::move(images)), run_(std::move(run)) {}

 private:
  Planes make(Rect region) override {
    const Planes first = input(0, region);
    const Planes second = inputs().size() > 1 ? input(1, region) : Planes();
    Planes out = Planes::allocate(region.size(), channels());
    run_(first, second, out);
    return out;
  }

  Run run_;
};

}  // namespace

NodePtr looked_up(const NodePtr& image, std::span<const Table> tables) {
  return std::make_shared<Colored>(
      image->size(), image->channels(), std::vector{image},
      [tables = std::vector(tables.begin(), tables.end())](
          const Planes& in, const Planes&, const Planes& out) { kernels().look_up(in, tables, out); });
}

NodePtr blended(const NodePtr& first, const NodePtr& second, float share_of_second, bool rounds) {
  if (!(std::abs(share_of_second) < 1e6F)) return nullptr;
  if (share_of_second == 0 || share_of_second == 1) return share_of_second == 0 ? first : second;
  return std::make_shared<Colored>(first->size(), first->channels(), std::vector{first, second},
                                   [=](const Planes& a, const Planes& b, const Planes& out) {
                                     kernels().blend(a, b, share_of_second, rounds, out);
                                   });
}

NodePtr grey(const NodePtr& image) {
  return std::make_shared<Colored>(image->size(), 1, std::vector{image},
                                   [](const Planes& in, const Planes&, const Planes& out) {
                                     const auto to_grey = image::kernels().to_grey;
                                     for (int y = 0; y < in.size.height; ++y)
                                       to_grey(in.row(y), in.size.width, out[0].row(y));
                                   });
}

NodePtr hue_shifted(const NodePtr& image, uint8_t shift) {
  return std::make_shared<Colored>(
      image->size(), 3, std::vector{image},
      [shift](const Planes& in, const Planes&, const Planes& out) { kernels().shift_hue(in, shift, out); });
}

std::vector<uint32_t> histogram(Node& image) {
  const Planes pixels = image.pixels();
  std::vector<uint32_t> counts(size_t{256} * pixels.count);
  for (int channel = 0; channel < pixels.count; ++channel)
    kernels().count_levels(pixels[channel], pixels.size, &counts[size_t{256} * channel]);
  return counts;
}

}  // namespace onecopy::recording
