#include "render/masks.h"

#include <algorithm>
#include <numeric>

#include "image/kernels.h"
#include "render/renderer.h"

namespace onecopy::pipeline {
namespace {

using image::Mask;
using image::Polygon;
using image::Range;
using image::Rect;

// Returns the cells of the map that a mask has. OpenCV's bilinear resize looks only at the middle of a cell:
// at one pixel, or at four, of which two are enough.
std::vector<uint32_t> cells_of(const Layer& mask, Rect reach, int ratio, size_t stride, Workspace& workspace,
                               image::Image& pixels) {
  const auto in_cells = [&](Range range, int length) {
    return Range{range.begin / ratio, (range.end + ratio - 1) / ratio}.within({0, length / ratio});
  };
  const Rect cells{in_cells(reach.x, mask.size.width), in_cells(reach.y, mask.size.height)};
  if (cells.is_empty()) return {};
  const Rect region{{cells.x.begin * ratio, cells.x.end * ratio},
                    {cells.y.begin * ratio, cells.y.end * ratio}};
  pixels.resize(region.size(), 1);
  Renderer(workspace).render(mask, region, pixels.surface());
  std::vector<uint32_t> found(cells.size().pixels());
  size_t count = 0;
  const int first = (ratio - 1) / 2;
  const int last = ratio / 2;
  for (int y = 0; y < cells.y.size(); ++y) {
    const uint8_t* upper = pixels.row(y * ratio + first);
    const uint8_t* lower = pixels.row(y * ratio + last);
    const size_t start = (cells.y.begin + y) * stride + cells.x.begin;
    for (int x = 0; x < cells.x.size(); ++x, upper += ratio, lower += ratio) {
      found[count] = uint32_t(start + x);
      count += upper[first] + upper[last] + lower[first] + lower[last] >= 2 ? 1 : 0;
    }
  }
  found.resize(count);
  return found;
}

// Packs zeros and ones into bits. One multiplication gathers eight of them in its highest byte.
void pack(const uint8_t* pixels, size_t count, uint8_t* bits) {
  for (size_t at = 0; at + 8 <= count; at += 8)
    bits[at / 8] = load<uint64_t>(pixels + at) * 0x8040201008040201 >> 56;
  for (size_t at = count - count % 8; at < count; ++at) bits[at / 8] |= pixels[at] << (7 - at % 8);
}

}  // namespace

bool MaskPainter::paint(const Instance& instance, uint8_t* out) {
  image::kernels().clear(out, picture_.size().pixels());
  return add(instance, out);
}

bool MaskPainter::paint_packed(const Instance& instance, uint8_t* out) {
  const auto [width, height] = picture_.size();
  image::Image& unpacked = workspace_.unpacked_mask;
  if (!std::exchange(is_unpacked_clear_, true)) {
    unpacked.resize({width, height}, 1);
    std::memset(unpacked.row(0), 0, unpacked.bytes());
  }
  const bool any = add(instance, unpacked.row(0));
  const size_t row_bytes = (size_t(width) + 7) / 8;
  std::memset(out, 0, height * row_bytes);
  for (int y = 0; y < height; ++y) {
    uint8_t* row = unpacked.row(y);
    if (std::memchr(row, 1, width) == nullptr) continue;
    pack(row, width, out + y * row_bytes);
    std::memset(row, 0, width);
  }
  return any;
}

bool MaskPainter::add(const Instance& instance, uint8_t* out) {
  const Geometry& geometry = picture_.geometry();
  const image::Size size = geometry.size();
  const image::Surface surface{out, size, size_t(size.width), 1};
  const auto* shapes = instance.mask ? std::get_if<FromShapes>(&instance.mask->content) : nullptr;
  if (instance.mask && shapes == nullptr) {
    Renderer(workspace_).render({size, 1, picture_.resampled(instance.mask, 0)}, Rect::of(size), surface);
    return std::find(out, out + size.pixels(), 1) != out + size.pixels();
  }
  if (shapes != nullptr) return resample(Mask::of_runs(shapes->runs, geometry.source()), out);
  bool any = false;
  for (const Polygon& polygon : instance.polygons) {
    any |= picture_.conventions().interpolation == image::Interpolation::kOpenCv
               ? resample(Mask::of_polygon(polygon, geometry.source()), out)
               : Mask::of_polygon(geometry.map(polygon), size).add_to(surface, Rect::of(size));
  }
  return any;
}

bool MaskPainter::resample(const Mask& mask, uint8_t* out) {
  if (columns_.empty()) {
    const Resampled how = picture_.resampled(nullptr, 0);
    columns_ = how.x.nearest(how.interpolation, how.resample);
    rows_ = how.y.nearest(how.interpolation, how.resample);
  }
  return mask.add_to(out, columns_, rows_);
}

bool covers_a_pixel(const Instance& instance, image::Size size) {
  Segmentation given;
  given.polygons = instance.polygons;
  if (const auto* shapes = instance.mask ? std::get_if<FromShapes>(&instance.mask->content) : nullptr)
    given.runs = shapes->runs;
  return given.covers_a_pixel(size);
}

void paint_instance_map(Picture& picture, Workspace& workspace, int32_t* map, size_t stride) {
  const int ratio = picture.conventions().wanted.mask_ratio;
  std::vector<std::vector<uint32_t>> cells;
  image::Image pixels;
  for (const Instance& instance : picture.instances) {
    const LayerPtr mask = picture.mask_of(instance);
    cells.emplace_back();
    if (mask)
      cells.back() = cells_of(*mask, reach_of(instance, picture.size()), ratio, stride, workspace, pixels);
  }
  std::vector<size_t> order(cells.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return std::pair(-int64_t(cells[i].size()), i); });
  std::vector<Instance> sorted;
  sorted.reserve(order.size());
  for (const size_t i : order) {
    sorted.push_back(std::move(picture.instances[i]));
    for (const uint32_t cell : cells[i]) map[cell] = int32_t(sorted.size());
  }
  picture.instances = std::move(sorted);
}

}  // namespace onecopy::pipeline
