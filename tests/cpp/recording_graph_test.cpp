#include <gtest/gtest.h>

#include "recording/operations.h"
#include "recording_draws.h"
#include "simd_levels.h"

namespace onecopy::recording {
namespace {

// This builds a graph of random operations, the same one for the same seed. An eager one makes each image at
// once and whole, and so takes none of the shortcuts.
class RandomGraph {
 public:
  RandomGraph(int seed, bool is_eager) : draws_(seed), is_eager_(is_eager) {
    const Size size = draws_.size();
    images_.push_back(given(draws_.planes(size, draws_.channels())));
    for (int left = draws_.between(1, 8); left > 0; --left) {
      if (const NodePtr made = operate_on(draws_.one_in(4) ? any_image() : images_.back()))
        images_.push_back(settled(made));
    }
  }

  [[nodiscard]] const std::vector<NodePtr>& images() const { return images_; }

 private:
  [[nodiscard]] NodePtr settled(const NodePtr& image) const {
    return is_eager_ ? given(image->pixels()) : image;
  }
  NodePtr any_image() { return images_[draws_.between(0, int(images_.size()) - 1)]; }
  Rect any_place(Size size) {
    const int left = draws_.between(-20, 40);
    return Rect::of(size, left, draws_.between(-20, 40));
  }

  // Returns an image of the graph, cut to that shape.
  NodePtr other_image(Size size, int channels) {
    if (draws_.one_in(4)) return settled(filled(size, channels, draws_.color()));
    const NodePtr image = any_image();
    const NodePtr cut = settled(cropped(image, any_place(size)));
    std::vector<Channel> chosen(channels);
    for (Channel& each : chosen) each = {cut, draws_.between(0, cut->channels() - 1)};
    return channels == cut->channels() && draws_.one_in(2) ? cut : settled(merged(chosen));
  }

  NodePtr any_resize(const NodePtr& image) {
    const auto [width, height] = image->size();
    const Size size{draws_.one_in(5) ? width : draws_.side(), draws_.one_in(5) ? height : draws_.side()};
    std::array box{0.0F, 0.0F, float(width), float(height)};
    if (draws_.one_in(3)) {
      for (size_t side = 0; side < 4; ++side) box[side] += float(draws_.real(0, side < 2 ? 3 : -3));
    }
    const auto filter = Filter(draws_.between(0, 5));
    return resized(image, size, filter, box, draws_.one_in(2));
  }

  NodePtr any_warp(const NodePtr& image) {
    const bool is_projective = draws_.one_in(3);
    auto map = draws_.map(is_projective);
    if (draws_.one_in(4)) map[1] = map[3] = 0;
    const Filter filter =
        std::array{Filter::kNearest, Filter::kBilinear, Filter::kBicubic}[draws_.between(0, 2)];
    const Size size = draws_.size();
    return warped(image, size, std::span(map).first(is_projective ? 8 : 6), filter, draws_.color());
  }

  NodePtr any_paste(const NodePtr& image, bool is_onto_canvas) {
    const Size size = draws_.size();
    const Rect place = any_place(size);
    if (!is_onto_canvas)
      return pasted(image, other_image(size, image->channels()), place.x.begin, place.y.begin);
    const NodePtr canvas = filled({size.width + 60, size.height + 60}, image->channels(), draws_.color());
    return pasted(settled(canvas), image, place.x.begin, place.y.begin);
  }

  NodePtr operate_on(const NodePtr& image) {
    const Size size = image->size();
    switch (draws_.between(0, 16)) {
      case 0:
        return cropped(image, draws_.region(size));
      case 1:
        return cropped(image, any_place(draws_.size()));
      case 2:
        return any_paste(image, false);
      case 3:
      case 4:
        return any_paste(image, true);
      case 5: {
        const int ways = draws_.between(1, 3);
        return mirrored(image, ways % 2 == 1, ways >= 2);
      }
      case 6:
        return transposed(image);
      case 7:
        return merged(std::array{Channel{image, image->channels() - 1}, Channel{other_image(size, 1), 0},
                                 Channel{image, 0}});
      case 8:
        return any_warp(image);
      case 9:
        return gaussian_blurred(image, {float(draws_.real(0, 3)), float(draws_.between(0, 2))});
      case 10:
        return convolved(image, draws_.convolution());
      case 11: {
        const auto tables = draws_.tables();
        return looked_up(image, std::span(tables).first(image->channels()));
      }
      case 12: {
        const NodePtr other = other_image(size, image->channels());
        const auto share = float(draws_.real(-1, 2));
        return blended(other, image, share, share > 0.5F);
      }
      case 13:
        if (image->channels() == 1) return nullptr;
        return draws_.one_in(2) ? grey(image) : hue_shifted(image, draws_.byte());
      default:
        return any_resize(image);
    }
  }

  Draws draws_;
  bool is_eager_;
  std::vector<NodePtr> images_;
};

TEST(RecordingGraph, AnyRegionEqualsThatPartOfTheWholeImage) {
  for (int seed = 0; seed < 200; ++seed) {
    const std::vector<NodePtr> wholes = RandomGraph(seed, true).images();
    Draws draws(seed);
    testing::at_every_simd_level([&](int64_t target) {
      if (&kernels() == &scalar_kernels()) return;
      std::vector<NodePtr> images = RandomGraph(seed, false).images();
      ASSERT_EQ(images.size(), wholes.size());
      // An image that nobody else holds keeps nothing. One that is asked again answers from what it kept.
      for (size_t at = 0; at + 1 < images.size(); ++at) {
        if (!draws.one_in(3)) images[at] = nullptr;
      }
      for (size_t at = images.size(); at-- > 0;) {
        for (int request = 0; images[at] && request < 2; ++request) {
          const Rect region = draws.region(images[at]->size());
          ASSERT_TRUE(bytes_of(images[at]->pixels(region)) == bytes_of(wholes[at]->pixels(region)))
              << hwy::TargetName(target) << ", seed " << seed << ", image " << at;
        }
      }
    });
  }
}

TEST(RecordingGraph, AnImageEditedInALongLoopDoesNotOverflowTheStack) {
  constexpr int kEdits = 30001;
  constexpr Size kSize{2, 1};
  Table one_more{};
  for (size_t level = 0; level < one_more.size(); ++level) one_more[level] = uint8_t(level + 1);
  const NodePtr black = filled(kSize, 1, {});
  NodePtr brightened = black;
  NodePtr painted = black;
  NodePtr flipped = pasted(black, filled({1, 1}, 1, {9}), 0, 0);
  for (int edit = 1; edit <= kEdits; ++edit) {
    brightened = looked_up(brightened, std::span(&one_more, 1));
    painted = pasted(painted, filled({1, 1}, 1, {uint8_t(edit)}), edit % 2, 0);
    flipped = mirrored(flipped, true, false);
  }
  EXPECT_EQ(bytes_of(brightened->pixels()), (std::vector<uint8_t>{kEdits % 256, kEdits % 256}));
  EXPECT_EQ(bytes_of(painted->pixels()), (std::vector<uint8_t>{(kEdits - 1) % 256, kEdits % 256}));
  EXPECT_EQ(bytes_of(flipped->pixels()), (std::vector<uint8_t>{0, 9}));
}

// This is a plain canvas that counts the pixels that are asked of it.
class CountingCanvas : public Node {
 public:
  CountingCanvas(Size size, Rgb color) : Node(size, 3, {}, Backdrop{color, {}}), color_(color) {}

  [[nodiscard]] size_t made() const { return made_; }

 private:
  Planes make(Rect region) override {
    made_ += region.size().pixels();
    return Planes::constant(region.size(), 3, color_);
  }

  Rgb color_;
  size_t made_ = 0;
};

TEST(RecordingGraph, AZoomedOutCanvasIsNotMade) {
  const Planes photo = Draws(1).noise({90, 70}, 3);
  for (const bool is_down_first : {false, true}) {
    const auto canvas = std::make_shared<CountingCanvas>(Size{800, 600}, Rgb{124, 116, 104});
    const NodePtr zoomed_out = pasted(canvas, given(photo), 410, 233);
    const NodePtr flipped = mirrored(cropped(zoomed_out, {{15, 790}, {20, 600}}), true, false);
    const auto resize = [&](const NodePtr& image) {
      return bytes_of(
          resized(image, {320, 320}, Filter::kBicubic, {0, 0, 775, 580}, is_down_first)->pixels());
    };
    const auto found = resize(flipped);
    EXPECT_LT(canvas->made(), 2 * photo.size.pixels());
    EXPECT_TRUE(found == resize(given(flipped->pixels())));
  }
}

}  // namespace
}  // namespace onecopy::recording
