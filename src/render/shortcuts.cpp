// The renderer's two ways to resize a file with less work: to decode it smaller, and to find it resized.
#include "image/kernels.h"
#include "image/orientation.h"
#include "os/stopwatch.h"
#include "render/image_file.h"
#include "render/renderer.h"

namespace onecopy::pipeline {
namespace {

// Past this, which kernel resizes a pixel depends on how much of the image is asked for.
constexpr double kMaxScaleOfFixedPoint = (image::kMaxFixedTaps - 4) / 2.0;

// The same resize, of `input`, which is the file at 1/`reduction` of its size.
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
  const auto* source = std::get_if<FromFile>(&layer.input->content);
  if (source == nullptr || source->reduction != 1 || is_nearest(layer.resample)) return std::nullopt;
  const int reduction = source->file->reduction_for(std::min(layer.x.scale(), layer.y.scale()));
  if (auto rest = after_cached_resize(layer, *source, reduction)) return rest;
  if (reduction == 1) return std::nullopt;
  const image::Size size = source->file->info(reduction).upright_size();
  return from_reduced(layer, *source->file, reduction,
                      make_layer(size, 3, FromFile{source->file, reduction}));
}

std::optional<Resampled> Renderer::after_cached_resize(const Resampled& layer, const FromFile& source,
                                                       int reduction) {
  const image::Size full = layer.input->size;
  if (!source.usual_size || source.usual_size->pixels() >= full.pixels()) return std::nullopt;
  const image::Size size = *source.usual_size;
  const auto x = layer.x.after_resize(full.width, size.width);
  const auto y = layer.y.after_resize(full.height, size.height);
  if (!x || !y || std::max(layer.x.scale(), layer.y.scale()) > kMaxScaleOfFixedPoint * reduction)
    return std::nullopt;

  ImageFile& file = *source.file;
  const ImageFile::Form form{size, reduction, 1 + 2 * int(layer.resample) + int(layer.interpolation)};
  Stopwatch stopwatch;
  const bool is_cached =
      file.read_resized(form, y->copied(layer.resample).value_or(image::Range{}), *resized_);
  const bool is_decoded =
      !is_cached && file.wants_resized(form) && file.decode_sound(decoder, reduction, *decoded_);
  decode_seconds += stopwatch.lap();
  if (!is_cached && !is_decoded) return std::nullopt;
  if (is_decoded) {
    Resampled whole{nullptr, Axis(full.width), Axis(full.height), layer.interpolation, layer.resample, {}};
    whole.x.resize(size.width);
    whole.y.resize(size.height);
    resized_->resize(size);
    write_to(from_reduced(whole, file, reduction, layer_of(decoded_)), resized_->surface(), std::nullopt);
    file.keep_resized(form, *resized_);
  }
  return Resampled{layer_of(resized_), *x, *y, layer.interpolation, layer.resample, layer.fill};
}

}  // namespace onecopy::pipeline
