// This is the seam between a plan and what makes its pixels. The renderer decides which operations a plan
// needs, and on which regions. The CPU's painter carries each out at once, and the GPU's notes it for later.
// So both see the same regions, on which some roundings depend, and give the same bytes.
#pragma once

#include <memory>
#include <span>

#include "image/row_source.h"
#include "image/row_writer.h"
#include "plan/sample_plan.h"
#include "render/image_file.h"
#include "render/scratch.h"

namespace onecopy::pipeline {

// Views and surfaces lie in the painter's memory, which only the painter may read or write. Only the CPU's
// takes any but RGB, except as a mask.
class Painter {
 public:
  Painter() = default;
  Painter(const Painter&) = delete;
  Painter& operator=(const Painter&) = delete;
  virtual ~Painter() = default;

  // Returns memory of any content, until the next call with the same scratch or the end of that.
  virtual image::Surface room(Scratch& scratch, image::Size size, int channels) = 0;
  // Returns the host's pixels in the painter's memory. They must stay as they are until their last use here.
  virtual image::View from_host(const image::View& pixels) = 0;
  // Returns the best image for the host to decode or read a source into, which may be `usual`.
  virtual std::shared_ptr<image::Image> source_image(const std::shared_ptr<image::Image>& usual) = 0;
  // Returns null unless the painter would rather decode that file itself.
  virtual std::shared_ptr<LateImage> takes(ImageFile& file) = 0;
  virtual image::View whole(const std::shared_ptr<LateImage>& image) = 0;

  // The functions of these names in image/ describe them.
  virtual void paint(const image::Surface& out, image::Rgb color) = 0;
  virtual void copy(const image::View& source, const image::Surface& out) = 0;
  virtual void copy_where(const image::View& source, const image::View& mask, const image::Surface& out) = 0;
  virtual void repeat_edges(const image::Surface& out, image::Rect inner) = 0;
  virtual void pick(const image::View& source, std::span<const int> columns, std::span<const int> rows,
                    image::Rgb fill, const image::Surface& out) = 0;
  virtual void transpose(const image::View& source, const image::Surface& out) = 0;
  virtual void recolor(const image::Surface& pixels, const image::ColorChange& change) = 0;
  virtual void blend(const image::Surface& pixels, const image::View& other, int weight, bool rounds) = 0;
  virtual void warp(const image::Warp& warp, const image::View& pixels, image::Rect region,
                    const image::Surface& out) = 0;
  virtual void resize(const image::RowSource& source, const image::Filter& x, const image::Filter& y,
                      const image::Target& target) = 0;
  // The source may be empty, and then the target is all fill.
  virtual void place(const image::View& source, bool flips, const image::Target& target) = 0;
  // The target's format turns the values of noise_level() into what the batch is to have.
  virtual void erase(const Erasure& erasure, const image::Target& target) = 0;
};

}  // namespace onecopy::pipeline
