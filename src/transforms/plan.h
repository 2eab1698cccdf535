// How a sample's pixels are to be made: a tree of layers, which is plain data. render/ works out any part of
// a layer from just the parts of its inputs that it needs, so a crop spares all the work outside it.
#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "image/color.h"
#include "image/warp.h"
#include "transforms/geometry.h"

namespace onecopy::pipeline {

class ImageFile;
struct Layer;
using LayerPtr = std::shared_ptr<const Layer>;

// What losses leave out of a label map. Fill and padding have it.
inline constexpr uint8_t kIgnoredLabel = 255;

struct FromFile {
  std::shared_ptr<ImageFile> file;
  int reduction = 1;
  // The size that a fixed resize gives it in every epoch, if the transforms start with one.
  std::optional<image::Size> usual_size = {};
};

struct FromPixels {
  std::shared_ptr<const image::Image> pixels;
};

// Ones where any of the polygons or runs is.
struct FromShapes {
  std::vector<image::Polygon> polygons;
  std::vector<int64_t> runs;
  bool as_outlines = false;  // see Mask::of_outline
};

// Any resizes, flips, crops and padding.
struct Resampled {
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
  int weight;  // of the first, in 256ths
  bool rounds;
};

struct Pasted {
  struct Piece {
    LayerPtr layer;
    image::Rect place;   // of the whole layer
    image::Rect shown;   // the part of that place which it covers
    LayerPtr mask = {};  // of the layer's size
  };
  LayerPtr below;  // or else the fill
  image::Rgb fill;
  std::vector<Piece> pieces;
};

struct Layer {
  image::Size size;
  int channels;  // 3 for RGB, and 1 for a label map or a mask
  std::variant<FromFile, FromPixels, FromShapes, Resampled, Warped, Transposed, Recolored, Blended, Pasted>
      content;
};

template <typename Content>
LayerPtr make_layer(image::Size size, int channels, Content content) {
  return std::make_shared<const Layer>(Layer{size, channels, std::move(content)});
}

inline LayerPtr layer_of(std::shared_ptr<const image::Image> pixels) {
  const image::View view = pixels->view();
  return make_layer(view.size, view.channels, FromPixels{std::move(pixels)});
}

}  // namespace onecopy::pipeline
