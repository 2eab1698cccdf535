#include "render/cpu/cpu_painter.h"

#include "image/orientation.h"
#include "image/paint.h"
#include "image/resize.h"
#include "transforms/noise.h"

namespace onecopy::pipeline {
namespace {

using image::Rect;
using image::Rgb;
using image::Surface;
using image::Target;
using image::View;

class CpuPainter final : public Painter {
 public:
  Surface room(Scratch& scratch, image::Size size, int channels) override {
    return scratch.sized(size, channels).surface();
  }
  View from_host(const View& pixels) override { return pixels; }
  std::shared_ptr<image::Image> source_image(const std::shared_ptr<image::Image>& usual) override {
    return usual;
  }
  std::shared_ptr<LateImage> takes(ImageFile&) override { return nullptr; }
  View whole(const std::shared_ptr<LateImage>& image) override { return image->on_host().view(); }

  void paint(const Surface& out, Rgb color) override { image::paint(out, color); }
  void copy(const View& source, const Surface& out) override { image::copy(source, out); }
  void copy_where(const View& source, const View& mask, const Surface& out) override {
    image::copy_where(source, mask, out);
  }
  void repeat_edges(const Surface& out, Rect inner) override { image::repeat_edges(out, inner); }
  void pick(const View& source, std::span<const int> columns, std::span<const int> rows, Rgb fill,
            const Surface& out) override {
    image::pick(source, columns, rows, fill, out);
  }
  void transpose(const View& source, const Surface& out) override { image::transpose(source, out); }
  void recolor(const Surface& pixels, const image::ColorChange& change) override {
    image::recolor(pixels, change);
  }
  void blend(const Surface& pixels, const View& other, int weight, bool rounds) override {
    image::blend(pixels, other, weight, rounds);
  }
  void warp(const image::Warp& warp, const View& pixels, Rect region, const Surface& out) override {
    warp.apply(pixels, region, out);
  }
  void resize(const image::RowSource& source, const image::Filter& x, const image::Filter& y,
              const Target& target) override {
    image::resize(source, x, y, target);
  }
  void place(const View& source, bool flips, const Target& target) override {
    image::place(source, flips, target);
  }

  void erase(const Erasure& erasure, const Target& target) override {
    const size_t width = erasure.rect.x.size();
    std::vector<uint8_t> levels(3 * width, uint8_t(kNoiseMean));
    uint64_t drawn = 0;
    for (int y = erasure.rect.y.begin; y < erasure.rect.y.end; ++y) {
      if (erasure.noise_seed) {
        for (uint8_t& level : levels) level = noise_level(*erasure.noise_seed, drawn++);
      }
      image::kernels().convert({levels.data(), levels.data() + width, levels.data() + 2 * width}, width,
                               target.format, std::nullopt, target.row(erasure.rect.x.begin, y));
    }
  }
};

}  // namespace

Painter& cpu_painter() {
  // It is never destroyed, since threads may still render while the process exits.
  static auto* const painter = new CpuPainter();
  return *painter;
}

}  // namespace onecopy::pipeline
