#pragma once

#include <memory>

#include "render/cpu/cpu_painter.h"
#include "render/pixel_source.h"
#include "render/workspace.h"

namespace onecopy::pipeline {

// A renderer walks over layers, and has a painter make their pixels. It only borrows what it is given, so it
// costs nothing to make. It throws an Error if a file cannot be decoded, or a layer is too large.
class Renderer {
 public:
  // Masks name no source, and need none.
  explicit Renderer(Workspace& workspace, PixelSources sources = {}, Painter& painter = cpu_painter())
      : workspace_(workspace), sources_(sources), painter_(painter) {}

  // Renders `region`, which lies within the layer and is not empty. `out` has the region's size.
  void render(const Layer& layer, image::Rect region, const image::Surface& out);
  // Renders all of an RGB layer into an image of its size. The painter must be the CPU's.
  void render(const Resampled& layer, image::Image& out);
  // Renders all of an RGB layer into a batch, in the batch's format. It sets the target's picture and fill.
  void write(const Resampled& layer, image::Target target);

 private:
  image::Surface room(Scratch& scratch, image::Size size, int channels);
  void paint_around(const image::Surface& out, image::Rect spared, image::Rgb color);
  void paint_between(const Pasted& pasted, image::Rect region, const image::Surface& out);

  // These return null unless the layer is a leaf of that kind.
  [[nodiscard]] ImageFile* file_of(const Layer& layer) const;
  [[nodiscard]] const image::Image* pixels_of(const Layer& layer) const;
  // Tells whether the layer only lays existing pixels side by side.
  [[nodiscard]] bool is_collage(const Layer& layer) const;

  // Returns a region's pixels, without a copy if they exist. They are valid until the next rendering, or the
  // end of `scratch`.
  image::View view(const Layer& layer, image::Rect region, Scratch& scratch);
  image::View view_of_source(const FromSource& leaf, image::Rect region);
  // Returns the input's pixels in `used`, with fill where a crop has cut them off or there are none.
  image::View input_of(const Resampled& layer, image::Rect used, Scratch& scratch);
  // Returns the same pixels, a band at a time where that costs nothing.
  image::RowSource rows_of(const Resampled& layer, image::Rect used, Scratch& scratch);
  void write_to(const Resampled& layer, const image::Surface& out, std::optional<image::HsvShift> hsv);
  // Returns an equal layer that is cheaper to render, if there is one. It is valid until the next call.
  std::optional<Resampled> shortcut(const Resampled& layer);
  std::optional<Resampled> after_cached_resize(const Resampled& layer, const FromSource& leaf, int reduction);
  void pick_nearest(const Resampled& layer, const image::Surface& out);

  void produce(const Layer& layer, const FromSource& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const FromPixels& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const FromShapes& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const Resampled& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const Warped& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const Transposed& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const Recolored& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const Blended& content, image::Rect region, const image::Surface& out);
  void produce(const Layer& layer, const Pasted& content, image::Rect region, const image::Surface& out);

  Workspace& workspace_;
  PixelSources sources_;
  Painter& painter_;
};

// Tells whether the layer has the very pixels of its input.
bool changes_nothing(const Resampled& layer);

}  // namespace onecopy::pipeline
