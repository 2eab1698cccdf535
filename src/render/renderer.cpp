#include "render/renderer.h"

#include "image/paint.h"
#include "os/error.h"
#include "os/stopwatch.h"

namespace onecopy::pipeline {
namespace {

using image::Range;
using image::Rect;
using image::Surface;
using image::View;

// Takes the least of the indexes off each, and gives the range that they covered. Negative ones stay.
Range make_relative(std::vector<int>& indexes) {
  Range covered{INT32_MAX, 0};
  for (const int index : indexes) {
    if (index >= 0) covered = {std::min(covered.begin, index), std::max(covered.end, index + 1)};
  }
  if (covered.end == 0) return {};
  for (int& index : indexes) index -= index >= 0 ? covered.begin : 0;
  return covered;
}

// Returns the input's pixels if the layer only crops and flips them, with no fill around them.
std::optional<Rect> only_copied(const Resampled& layer) {
  const auto columns = layer.x.copied(layer.resample);
  const auto rows = layer.y.copied(layer.resample);
  if (!columns || !rows) return std::nullopt;
  const Rect shown = Rect{*columns, *rows}.within({layer.x.visible(), layer.y.visible()});
  return shown.size() == layer.size() ? std::optional(shown) : std::nullopt;
}

Resampled part_of(Resampled layer, Rect region) {
  layer.x.reframe(region.x);
  layer.y.reframe(region.y);
  return layer;
}

const image::HsvShift* hsv_of(const Layer& layer) {
  const auto* recolored = std::get_if<Recolored>(&layer.content);
  return recolored == nullptr ? nullptr : std::get_if<image::HsvShift>(&recolored->change);
}

}  // namespace

bool changes_nothing(const Resampled& layer) {
  return only_copied(layer) == Rect::of(layer.input->size) && !layer.x.is_reversed() &&
         !layer.y.is_reversed();
}

Surface Renderer::room(Scratch& scratch, image::Size size, int channels) {
  // Kernels count a buffer's bytes in an int.
  if (size.pixels() * channels > INT32_MAX)
    fail(Fault::kBadImage, "a transform needs ", size.width, " x ", size.height,
         " pixels at once, which is too many (resize it sooner)");
  return painter_.room(scratch, size, channels);
}

void Renderer::paint_around(const Surface& out, Rect spared, image::Rgb color) {
  for (const Rect side : image::sides_around(out.size, spared)) {
    if (!side.is_empty()) painter_.paint(out.part(side), color);
  }
}

// Fills what no piece will cover, in bands of rows that the same pieces cross.
void Renderer::paint_between(const Pasted& pasted, Rect region, const Surface& out) {
  std::vector<Rect> covered;
  for (const Pasted::Piece& piece : pasted.pieces) {
    if (const Rect shown = piece.shown.within(region); !piece.mask && !shown.is_empty())
      covered.push_back(shown);
  }
  std::ranges::sort(covered, {}, [](const Rect& rect) { return rect.x.begin; });
  for (Rect band = region; band.y.begin < region.y.end; band.y = {band.y.end, region.y.end}) {
    for (const Rect& rect : covered) {
      for (const int edge : {rect.y.begin, rect.y.end}) {
        if (edge > band.y.begin) band.y.end = std::min(band.y.end, edge);
      }
    }
    int left = region.x.begin;
    const auto paint_up_to = [&](int right) {
      if (left < right)
        painter_.paint(out.part(Rect{{left, right}, band.y}.relative_to(region)), pasted.fill);
    };
    for (const Rect& rect : covered) {
      if (!rect.y.contains(band.y.begin)) continue;
      paint_up_to(rect.x.begin);
      left = std::max(left, rect.x.end);
    }
    paint_up_to(region.x.end);
  }
}

ImageFile* Renderer::file_of(const Layer& layer) const {
  const auto* leaf = std::get_if<FromSource>(&layer.content);
  return leaf != nullptr ? sources_[leaf->source].file.get() : nullptr;
}

const image::Image* Renderer::pixels_of(const Layer& layer) const {
  if (const auto* leaf = std::get_if<FromSource>(&layer.content)) return sources_[leaf->source].pixels.get();
  const auto* own = std::get_if<FromPixels>(&layer.content);
  return own != nullptr ? own->pixels.get() : nullptr;
}

bool Renderer::is_collage(const Layer& layer) const {
  const auto is_laid = [&](const Pasted::Piece& piece) { return !piece.mask && is_collage(*piece.layer); };
  const auto* pasted = std::get_if<Pasted>(&layer.content);
  return pixels_of(layer) != nullptr ||
         (pasted != nullptr && !pasted->below && std::ranges::all_of(pasted->pieces, is_laid));
}

void Renderer::render(const Layer& layer, Rect region, const Surface& out) {
  std::visit([&](const auto& content) { produce(layer, content, region, out); }, layer.content);
}

void Renderer::render(const Resampled& layer, image::Image& out) {
  ImageFile* file = file_of(*layer.input);
  if (file == nullptr || !changes_nothing(layer))
    return render({out.size(), 3, layer}, Rect::of(out.size()), out.surface());
  Stopwatch stopwatch;
  file->decode_into(workspace_.decoder, out);
  workspace_.decode_seconds += stopwatch.lap();
}

View Renderer::view_of_source(const FromSource& leaf, Rect region) {
  const PixelSource& source = sources_[leaf.source];
  if (source.pixels) return painter_.from_host(source.pixels->view().part(region));
  if (source.late) return painter_.whole(source.late).part(region);
  if (const auto late = leaf.reduction == 1 ? painter_.takes(*source.file) : nullptr)
    return painter_.whole(late).part(region);
  Stopwatch stopwatch;
  const auto memory = painter_.source_image(workspace_.decoded);
  const View pixels = source.file->decode(workspace_.decoder, leaf.reduction, region, *memory);
  workspace_.decode_seconds += stopwatch.lap();
  return painter_.from_host(pixels);
}

View Renderer::view(const Layer& layer, Rect region, Scratch& scratch) {
  if (const auto* leaf = std::get_if<FromSource>(&layer.content)) return view_of_source(*leaf, region);
  if (const auto* ready = std::get_if<FromPixels>(&layer.content))
    return painter_.from_host(ready->pixels->view().part(region));
  const Surface out = room(scratch, region.size(), layer.channels);
  render(layer, region, out);
  return out.view();
}

View Renderer::input_of(const Resampled& layer, Rect used, Scratch& scratch) {
  const Rect region = Rect{layer.x.visible(), layer.y.visible()}.within(used);
  if (region == used) return view(*layer.input, used, scratch);
  const Surface whole = room(scratch, image::checked_size(used.x.size(), used.y.size()), 3);
  paint_around(whole, region.relative_to(used), layer.fill);
  if (!region.is_empty()) render(*layer.input, region, whole.part(region.relative_to(used)));
  return whole.view();
}

image::RowSource Renderer::rows_of(const Resampled& layer, Rect used, Scratch& scratch) {
  if (!is_collage(*layer.input)) return input_of(layer, used, scratch);
  return {used.size(), 3,
          [&, used](Range y) { return input_of(layer, {used.x, y.moved(used.y.begin)}, scratch); }};
}

void Renderer::pick_nearest(const Resampled& layer, const Surface& out) {
  std::vector<int> columns = layer.x.nearest(layer.interpolation, layer.resample);
  std::vector<int> rows = layer.y.nearest(layer.interpolation, layer.resample);
  const Rect used{make_relative(columns), make_relative(rows)};
  if (used.is_empty()) return painter_.paint(out, layer.fill);
  Scratch scratch(workspace_);
  painter_.pick(view(*layer.input, used, scratch), columns, rows, layer.fill, out);
}

void Renderer::write(const Resampled& layer, image::Target target) {
  // A resize, a shift in HSV, and crops and flips after them make one pass.
  if (const auto region = only_copied(layer); region && !target.hsv && hsv_of(*layer.input) != nullptr) {
    const LayerPtr& input = std::get<Recolored>(layer.input->content).input;
    Resampled before = layer;
    before.input = input;
    if (const auto* resampled = std::get_if<Resampled>(&input->content)) {
      before = part_of(*resampled, *region);
      if (layer.x.is_reversed()) before.x.flip();
      if (layer.y.is_reversed()) before.y.flip();
    }
    target.hsv = *hsv_of(*layer.input);
    target.distorts_fill = true;
    return write(before, target);
  }
  if (const auto cheaper = shortcut(layer)) return write(*cheaper, target);
  const Rect picture{layer.x.covered(layer.resample), layer.y.covered(layer.resample)};
  target.picture = picture;
  target.fill = layer.fill;
  target.is_upside_down = layer.y.is_reversed();
  if (picture.is_empty()) return painter_.place({}, false, target);
  Scratch scratch(workspace_);
  const auto columns = layer.x.copied(layer.resample);
  const auto rows = layer.y.copied(layer.resample);
  if (columns && rows) {
    painter_.place(input_of(layer, {*columns, *rows}, scratch), layer.x.is_reversed(), target);
  } else if (is_nearest(layer.resample)) {
    const Surface picked = room(scratch, target.size, 3);
    pick_nearest(layer, picked);
    target.is_upside_down = false;
    painter_.place(picked.view().part(picture), false, target);
  } else {
    const image::Filter x = layer.x.filter(layer.interpolation, layer.resample, layer.x.is_reversed());
    const image::Filter y =
        layer.y.filter(layer.interpolation, layer.resample, false);  // kernels go downward
    painter_.resize(rows_of(layer, {x.used, y.used}, scratch), x, y, target);
  }
}

void Renderer::produce(const Layer&, const FromSource& content, Rect region, const Surface& out) {
  painter_.copy(view_of_source(content, region), out);
}

void Renderer::produce(const Layer&, const FromPixels& content, Rect region, const Surface& out) {
  painter_.copy(painter_.from_host(content.pixels->view().part(region)), out);
}

void Renderer::produce(const Layer& layer, const FromShapes& content, Rect region, const Surface& out) {
  using image::Mask;
  image::paint(out, {});
  if (!content.runs.empty()) Mask::of_runs(content.runs, layer.size).add_to(out, region);
  for (const image::Polygon& polygon : content.polygons)
    (content.as_outlines ? Mask::of_outline : Mask::of_polygon)(polygon, layer.size).add_to(out, region);
}

void Renderer::write_to(const Resampled& layer, const Surface& out, std::optional<image::HsvShift> hsv) {
  // The kernels may run past the end of a row, into what they write later.
  const bool is_contiguous = out.stride == out.row_bytes();
  Scratch scratch(workspace_);
  const Surface whole = is_contiguous ? out : room(scratch, out.size, 3);
  auto target = image::Target::whole(whole.data, {.channels_last = true}, out.size);
  target.hsv = hsv;
  write(layer, target);
  if (!is_contiguous) painter_.copy(whole.view(), out);
}

void Renderer::produce(const Layer&, const Resampled& content, Rect region, const Surface& out) {
  if (is_nearest(content.resample)) return pick_nearest(part_of(content, region), out);
  write_to(part_of(content, region), out, std::nullopt);
}

void Renderer::produce(const Layer& layer, const Warped& content, Rect region, const Surface& out) {
  const Rect footprint = content.warp.footprint(region);
  const Rect inside = footprint.within(Rect::of(content.input->size));
  Scratch scratch(workspace_);
  const Surface pixels = room(scratch, footprint.size(), layer.channels);
  const Rect written = inside.relative_to(footprint);
  render(*content.input, inside, pixels.part(written));
  if (!is_nearest(content.warp.resample) && content.warp.cuts_edges()) {
    painter_.repeat_edges(pixels, written);
  } else if (!is_nearest(content.warp.resample)) {
    paint_around(pixels, written, content.warp.fill);
  }
  painter_.warp(content.warp, pixels.view(), region, out);
}

void Renderer::produce(const Layer&, const Transposed& content, Rect region, const Surface& out) {
  Scratch scratch(workspace_);
  painter_.transpose(view(*content.input, {region.y, region.x}, scratch), out);
}

void Renderer::produce(const Layer& layer, const Recolored& content, Rect region, const Surface& out) {
  const auto* resampled = std::get_if<Resampled>(&content.input->content);
  if (resampled != nullptr && hsv_of(layer) != nullptr)
    return write_to(part_of(*resampled, region), out, *hsv_of(layer));
  const Rect whole = Rect::of(layer.size);
  if (region != whole && image::needs_whole_image(content.change)) {
    Scratch scratch(workspace_);
    return painter_.copy(view(layer, whole, scratch).part(region), out);
  }
  render(*content.input, region, out);
  painter_.recolor(out, content.change);
}

void Renderer::produce(const Layer&, const Blended& content, Rect region, const Surface& out) {
  render(*content.first, region, out);
  Scratch scratch(workspace_);
  painter_.blend(out, view(*content.second, region, scratch), content.weight, content.rounds);
}

void Renderer::produce(const Layer&, const Pasted& content, Rect region, const Surface& out) {
  if (content.below) {
    render(*content.below, region, out);
  } else {
    paint_between(content, region, out);
  }
  for (const Pasted::Piece& piece : content.pieces) {
    const Rect shown = piece.shown.within(region);
    if (shown.is_empty()) continue;
    const Rect part = shown.relative_to(piece.place);
    const Surface place = out.part(shown.relative_to(region));
    if (!piece.mask) {
      render(*piece.layer, part, place);
      continue;
    }
    Scratch for_mask(workspace_);
    Scratch for_pixels(workspace_);
    // A mask is a label, and those stay on the CPU.
    const View mask = painter_.from_host(Renderer(workspace_, sources_).view(*piece.mask, part, for_mask));
    painter_.copy_where(piece.layer == piece.mask ? mask : view(*piece.layer, part, for_pixels), mask, place);
  }
}

}  // namespace onecopy::pipeline
