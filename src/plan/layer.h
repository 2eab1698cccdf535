// A layer says how an image is made from other layers. Layers form a tree that never changes, so copies of a
// plan share it and any number of threads may read it. Any part of a layer can be rendered from just the
// parts of its inputs that it needs, so a crop spares all the work outside it.
#pragma once

#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "image/color.h"
#include "image/mask.h"
#include "image/warp.h"
#include "plan/axis.h"

namespace onecopy::pipeline {

struct Layer;
using LayerPtr = std::shared_ptr<const Layer>;

// Losses ignore this value of a label map. Fill and padding have it.
inline constexpr uint8_t kIgnoredLabel = 255;

// This leaf is one of the images that are handed to the backend beside the plan.
struct FromSource {
  uint32_t source;  // index among those images
  // If the transforms start with a resize that is the same in every epoch, this is its result's size. The
  // pixel cache may then keep that result.
  std::optional<image::Size> fixed_size = {};
  // A backend raises this in its own copy of the leaf, to decode a JPEG at 1/2, 1/4 or 1/8 of its size.
  int reduction = 1;
};

// This leaf holds pixels that a transform made, such as the result of a Python function.
struct FromPixels {
  std::shared_ptr<const image::Image> pixels;
};

// This leaf is a mask, which is 1 where any of the polygons or runs is.
struct FromShapes {
  std::vector<image::Polygon> polygons;
  std::vector<int64_t> runs;
  bool as_outlines = false;  // see Mask::of_outline
};

// The input goes through one resize, and any flips, crops and padding around it.
struct Resampled {
  [[nodiscard]] image::Size size() const { return {x.length(), y.length()}; }

  LayerPtr input;
  Axis x;
  Axis y;
  image::Interpolation interpolation;
  image::Resample resample;
  image::Rgb fill;
};

struct Warped {
  LayerPtr input;
  image::Warp warp;
};

struct Transposed {
  LayerPtr input;
};

struct Recolored {
  LayerPtr input;
  image::ColorChange change;
};

struct Blended {
  LayerPtr first;
  LayerPtr second;
  int weight;  // the share of `first`, in 256ths
  bool rounds;
};

// The pieces are laid in order over `below`, or over the fill if that is null.
struct Pasted {
  struct Piece {
    LayerPtr layer;
    image::Rect place;   // where the whole layer lies
    image::Rect shown;   // the part of `place` that is pasted
    LayerPtr mask = {};  // null to paste every pixel; has the layer's size
  };
  LayerPtr below;
  image::Rgb fill;
  std::vector<Piece> pieces;
};

struct Layer {
  image::Size size;
  int channels;  // 3 for RGB, and 1 for a label map or a mask
  std::variant<FromSource, FromPixels, FromShapes, Resampled, Warped, Transposed, Recolored, Blended, Pasted>
      content;
};

template <typename Content>
LayerPtr make_layer(image::Size size, int channels, Content content) {
  return std::make_shared<const Layer>(Layer{size, channels, std::move(content)});
}

// Makes a leaf of `pixels`, which nobody may change afterwards.
inline LayerPtr layer_of(std::shared_ptr<const image::Image> pixels) {
  const image::View view = pixels->view();
  return make_layer(view.size, view.channels, FromPixels{std::move(pixels)});
}

}  // namespace onecopy::pipeline
