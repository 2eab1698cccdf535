// The renderer has two ways to resize a file with less work: it decodes it smaller, or finds it resized in
// the pixel cache. A resize is cached only where reading it back gives the bytes that one pass over the file
// would.
#include "image/kernels.h"
#include "image/orientation.h"
#include "os/stopwatch.h"
#include "render/renderer.h"

namespace onecopy::pipeline {
namespace {

// Past this, which kernel resizes a pixel depends on how much of the image is asked for.
constexpr double kMaxScaleOfFixedPoint = (image::kMaxFixedTaps - 4) / 2.0;

// Returns the same resize, but of `input`, which is the file at 1/`reduction` of its size.
Resampled from_reduced(Resampled layer, const ImageFile& file, int reduction, LayerPtr input) {
  const image::ImageInfo info = file.info();
  const auto [left, top] = image::lacking_at_start(info.size, info.orientation, reduction);
  layer.input = std::move(input);
  if (reduction == 1) return layer;
  layer.x = layer.x.reduced(reduction, left);
  layer.y = layer.y.reduced(reduction, top);
  return layer;
}

}  // namespace

std::optional<Resampled> Renderer::shortcut(const Resampled& layer) {
  const ImageFile* file = file_of(*layer.input);
  if (file == nullptr || is_nearest(layer.resample)) return std::nullopt;
  const auto& leaf = std::get<FromSource>(layer.input->content);
  if (leaf.reduction != 1) return std::nullopt;
  const int reduction = file->reduction_for(std::min(layer.x.scale(), layer.y.scale()));
  if (auto rest = after_cached_resize(layer, leaf, reduction)) return rest;
  if (reduction == 1) return std::nullopt;
  const image::Size size = file->info(reduction).upright_size();
  return from_reduced(layer, *file, reduction,
                      make_layer(size, 3, FromSource{.source = leaf.source, .reduction = reduction}));
}

std::optional<Resampled> Renderer::after_cached_resize(const Resampled& layer, const FromSource& leaf,
                                                       int reduction) {
  const image::Size full = layer.input->size;
  if (!leaf.fixed_size || leaf.fixed_size->pixels() >= full.pixels()) return std::nullopt;
  const image::Size size = *leaf.fixed_size;
  const auto x = layer.x.after_resize(full.width, size.width);
  const auto y = layer.y.after_resize(full.height, size.height);
  if (!x || !y || std::max(layer.x.scale(), layer.y.scale()) > kMaxScaleOfFixedPoint * reduction)
    return std::nullopt;

  ImageFile& file = *sources_[leaf.source].file;
  const auto& decoded = workspace_.decoded;
  const auto resized = painter_.source_image(workspace_.resized);
  const ImageFile::CachedForm form{size, reduction, 1 + 2 * int(layer.resample) + int(layer.interpolation)};
  Stopwatch stopwatch;
  const bool is_cached =
      file.read_resized(form, y->copied(layer.resample).value_or(image::Range{}), *resized);
  const bool is_decoded =
      !is_cached && file.wants_resized(form) && file.decode_sound(workspace_.decoder, reduction, *decoded);
  workspace_.decode_seconds += stopwatch.lap();
  if (!is_cached && !is_decoded) return std::nullopt;
  if (is_decoded) {
    Resampled whole{nullptr, Axis(full.width), Axis(full.height), layer.interpolation, layer.resample, {}};
    whole.x.resize(size.width);
    whole.y.resize(size.height);
    resized->resize(size);
    Renderer(workspace_)
        .write_to(from_reduced(whole, file, reduction, layer_of(decoded)), resized->surface(), std::nullopt);
    file.keep_resized(form, *resized);
  }
  return Resampled{layer_of(resized), *x, *y, layer.interpolation, layer.resample, layer.fill};
}

}  // namespace onecopy::pipeline
