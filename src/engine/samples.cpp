#include "engine/samples.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

namespace onecopy::pipeline {
namespace {

// By LVIS's rule, a category in a share f of the images is seen sqrt(threshold / f) times as often, and an
// image as often as its rarest category.
std::vector<float> repeat_factors(const RecordSource& source, const std::vector<Key>& rows,
                                  double threshold) {
  const auto labels_of = [&](uint32_t row) {
    const auto whole = source.image(row).label;
    return whole ? std::vector{uint32_t(*whole)} : source.distinct_labels(row);
  };
  std::unordered_map<uint32_t, size_t> images_with;
  for (const Key row : rows) {
    for (const uint32_t label : labels_of(row)) ++images_with[label];
  }
  std::vector<float> factors;
  for (const Key row : rows) {
    double factor = 1;
    for (const uint32_t label : labels_of(row)) {
      factor = std::max(factor, std::sqrt(threshold / (double(images_with[label]) / double(rows.size()))));
    }
    factors.push_back(float(factor));
  }
  return factors;
}

}  // namespace

Samples select_samples(const RecordSource& source, const Views& views, std::span<ValidatedImage> images,
                       FaultSink& sink, bool skips_empty, double repeat_threshold) {
  Samples samples;
  for (uint32_t row = 0; row < images.size(); ++row) {
    ValidatedImage& image = images[row];
    if (image.is_spoiled) continue;
    bool starts_sample = false;
    image.is_spoiled = !sink.attempt([&] { starts_sample = views.starts_sample(source, row); });
    if (!starts_sample || (skips_empty && !image.is_annotated)) continue;
    samples.keys.push_back(row);
    samples.aspects.push_back(image.size.pixels() != 0 ? float(image.size.height) / float(image.size.width)
                                                       : 0);
  }
  if (repeat_threshold > 0) samples.repeats = repeat_factors(source, samples.keys, repeat_threshold);
  return samples;
}

}  // namespace onecopy::pipeline
