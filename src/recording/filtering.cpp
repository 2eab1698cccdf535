#include <cmath>
#include <functional>

#include "recording/operations.h"

namespace onecopy::recording {
namespace {

constexpr float kWidestBox = 100;
constexpr int kMostPasses = 8;
constexpr int kGaussianPasses = 3;

// A filter takes the edges of a part for the image's own. So the part is made larger by the filter's reach.
class Filtered : public Node {
 public:
  using Run = std::function<void(const Planes& in, const Planes& out)>;

  Filtered(const NodePtr& image, int reach, Run run)
      : Node(image->size(), image->channels(), {image}), reach_(reach), run_(std::move(run)) {}

 private:
  Planes make(Rect region) override {
    const Rect larger = region.grown(reach_).within(whole());
    const Planes in = input(0, larger);
    const Planes out = Planes::allocate(in.size, in.count);
    run_(in, out);
    return out.part(region.relative_to(larger));
  }

  int reach_;
  Run run_;
};

Box box_of(float radius) {
  constexpr uint32_t kWhole = 1U << 24;
  const auto inner = uint32_t(float(kWhole) / (radius * 2 + 1));
  return {int(radius), inner, (kWhole - (2 * uint32_t(radius) + 1) * inner) / 2};
}

// Returns the radius of the box whose passes have that deviation, after Gwosdek and others (2011).
float box_radius_for(float deviation) {
  const float variance = deviation * deviation / kGaussianPasses;
  const auto length = float(std::sqrt(12.0 * variance + 1));
  const auto whole = float(std::floor((length - 1.0) / 2));
  const float rest = (2 * whole + 1) * (whole * (whole + 1) - 3 * variance);
  return whole + rest / (6 * (variance - (whole + 1) * (whole + 1)));
}

}  // namespace

NodePtr box_blurred(const NodePtr& image, std::array<float, 2> radii, int passes) {
  const auto is_usual = [](float radius) { return radius >= 0 && radius <= kWidestBox; };
  if (!std::ranges::all_of(radii, is_usual) || passes < 1 || passes > kMostPasses) return nullptr;
  if (radii[0] == 0 && radii[1] == 0) return image;
  const int reach = passes * (int(std::ranges::max(radii)) + 1);
  return std::make_shared<Filtered>(image, reach, [radii, passes](const Planes& in, const Planes& out) {
    const Box across = box_of(radii[0]);
    const Box down = box_of(radii[1]);
    kernels().box_blur(in, radii[0] != 0 ? &across : nullptr, radii[1] != 0 ? &down : nullptr, passes, out);
  });
}

NodePtr gaussian_blurred(const NodePtr& image, std::array<float, 2> deviations) {
  if (!(deviations[0] >= 0 && deviations[1] >= 0)) return nullptr;
  return box_blurred(image, {box_radius_for(deviations[0]), box_radius_for(deviations[1])}, kGaussianPasses);
}

NodePtr convolved(const NodePtr& image, const Convolution& convolution) {
  const auto is_usual = [](float each) { return std::abs(each) < 1e6F; };
  if (!std::ranges::all_of(convolution.weights, is_usual) || !is_usual(convolution.offset)) return nullptr;
  if (std::min(image->size().width, image->size().height) < 3) return image;
  // A reach of 2 leaves the kernel three rows and columns even in a corner.
  return std::make_shared<Filtered>(image, 2, [convolution](const Planes& in, const Planes& out) {
    kernels().convolve(in, convolution, out);
  });
}

}  // namespace onecopy::recording
