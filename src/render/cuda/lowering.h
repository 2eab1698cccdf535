#pragma once

#include <functional>

#include "render/cuda/program.h"
#include "render/painter.h"

namespace onecopy::cuda {

// This painter moves no pixel but those of sources. It adds each operation to a program. It throws
// OutOfMemory.
class Lowering final : public pipeline::Painter {
 public:
  // This is Painter::takes.
  using Takes = std::function<std::shared_ptr<pipeline::LateImage>(pipeline::ImageFile&)>;

  Lowering(Program& program, Staging& staging, Takes takes = nullptr)
      : program_(program), staging_(staging), takes_(std::move(takes)) {}

  image::Surface room(pipeline::Scratch& scratch, image::Size size, int channels) override;
  image::View from_host(const image::View& pixels) override;
  std::shared_ptr<image::Image> source_image(const std::shared_ptr<image::Image>& usual) override;
  std::shared_ptr<pipeline::LateImage> takes(pipeline::ImageFile& file) override;
  image::View whole(const std::shared_ptr<pipeline::LateImage>& image) override;

  void paint(const image::Surface& out, image::Rgb color) override;
  void copy(const image::View& source, const image::Surface& out) override;
  void copy_where(const image::View& source, const image::View& mask, const image::Surface& out) override;
  void repeat_edges(const image::Surface& out, image::Rect inner) override;
  void pick(const image::View& source, std::span<const int> columns, std::span<const int> rows,
            image::Rgb fill, const image::Surface& out) override;
  void transpose(const image::View& source, const image::Surface& out) override;
  void recolor(const image::Surface& pixels, const image::ColorChange& change) override;
  void blend(const image::Surface& pixels, const image::View& other, int weight, bool rounds) override;
  void warp(const image::Warp& warp, const image::View& pixels, image::Rect region,
            const image::Surface& out) override;
  void resize(const image::RowSource& source, const image::Filter& x, const image::Filter& y,
              const image::Target& target) override;
  void place(const image::View& source, bool flips, const image::Target& target) override;
  void erase(const pipeline::Erasure& erasure, const image::Target& target) override;

 private:
  // These are the tables that follow some details, while those are filled in.
  class Tables;

  image::Surface scratch(image::Size size, int channels = 3);
  // Returns the program's pointer to a copy of the details, and of their tables.
  template <typename Details>
  const uint8_t* staged(const Details& details, const Tables* tables = nullptr);
  template <typename Details>
  void in_place(Kind kind, const image::Surface& pixels, const Details& details);
  void write(Kind kind, const image::View& source, const Writing& writing, const Tables* tables,
             const image::Target& target);
  void look_up_by_histogram(const image::Surface& pixels, Kind kind, image::Enhancement contrast = {});

  void apply(const image::Surface& pixels, const image::HsvShift& shift);
  void apply(const image::Surface& pixels, const image::Enhance& enhance);
  void apply(const image::Surface& pixels, image::HueShift shift);
  void apply(const image::Surface& pixels, const image::Lookup& lookup);
  void apply(const image::Surface& pixels, const image::ChannelOrder& order);
  void apply(const image::Surface& pixels, image::AutoContrast);
  void apply(const image::Surface& pixels, image::Equalize);
  void apply(const image::Surface& pixels, const image::Distortion& distortion);

  Program& program_;
  Staging& staging_;
  Takes takes_;
};

}  // namespace onecopy::cuda
