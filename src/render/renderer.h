#pragma once

#include <memory>
#include <vector>

#include "image/decode.h"
#include "image/row_source.h"
#include "image/row_writer.h"
#include "transforms/plan.h"

namespace onecopy::pipeline {

// Makes the pixels of layers. Each thread has one, whose buffers it reuses.
class Renderer {
 public:
  // `region` lies within the layer and is not empty, and `out` has its size.
  void render(const Layer& layer, image::Rect region, const image::Surface& out);
  // All of an RGB layer, into an image of its size.
  void render(const Resampled& layer, image::Image& out);
  // All of an RGB layer, into a batch. The target's picture is set here.
  void write(const Resampled& layer, image::Target target);

  image::Decoder decoder;
  image::Image unpacked_mask;
  double decode_seconds = 0;  // the caller resets it

 private:
  // One of the buffers, until the end of its scope.
  class Scratch {
   public:
    explicit Scratch(Renderer& renderer) : renderer_(renderer) {}
    ~Scratch();
    Scratch(const Scratch&) = delete;
    Scratch& operator=(const Scratch&) = delete;
    // Each call after the first reuses the same buffer.
    const image::Image& sized(image::Size size, int channels);

   private:
    Renderer& renderer_;
    std::unique_ptr<image::Image> image_;
  };

  // With no copy where the pixels exist. Valid until the next rendering, or the end of `scratch`.
  image::View view(const Layer& layer, image::Rect region, Scratch& scratch);
  // The input's pixels in `used`, which are fill where a crop has cut them off or there are none.
  image::View source_of(const Resampled& layer, image::Rect used, Scratch& scratch);
  // The same, a band at a time where that costs nothing.
  image::RowSource rows_of(const Resampled& layer, image::Rect used, Scratch& scratch);
  void write_to(const Resampled& layer, const image::Surface& out, std::optional<image::HsvShift> hsv);
  image::View decode(const FromFile& layer, image::Rect region);
  // An equal layer that is cheaper to render, valid until the next one is asked for.
  std::optional<Resampled> shortcut(const Resampled& layer);
  std::optional<Resampled> after_cached_resize(const Resampled& layer, const FromFile& source, int reduction);
  void pick_nearest(const Resampled& layer, const image::Surface& out);

  void draw(const Layer& layer, const FromFile& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const FromPixels& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const FromShapes& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const Resampled& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const Warped& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const Transposed& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const Recolored& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const Blended& content, image::Rect region, const image::Surface& out);
  void draw(const Layer& layer, const Pasted& content, image::Rect region, const image::Surface& out);

  std::vector<std::unique_ptr<image::Image>> idle_;
  // On their way to or from the pixel cache.
  std::shared_ptr<image::Image> decoded_ = std::make_shared<image::Image>();
  std::shared_ptr<image::Image> resized_ = std::make_shared<image::Image>();
};

}  // namespace onecopy::pipeline
