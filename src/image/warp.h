// Affine and perspective warps are done as OpenCV's warpPerspective or Pillow's transform does them.
#pragma once

#include "image/filter.h"
#include "image/warp_pixel.h"

namespace onecopy::image {

struct Warp {
  // It maps from the output to the source. OpenCV has pixel centres on whole numbers, and Pillow between
  // them.
  Matrix inverse;
  // OpenCV blends the source's edge into the fill, and Pillow cuts it off sharply.
  Interpolation interpolation;
  Resample resample;
  Rgb fill;
  Size source;

  // Returns the pixels that `region` of the output needs. They reach a little past the source's edges, but
  // always include some of the source.
  [[nodiscard]] Rect footprint(Rect region) const;
  // `pixels` is that footprint, with Image::kSlackBytes after it. For an interpolation, what lies outside the
  // source must be fill, or the source's edges if it cuts_edges().
  void apply(const View& pixels, Rect region, const Surface& out) const;

  // The rest are the steps of apply(), for a backend that takes them elsewhere.
  [[nodiscard]] bool cuts_edges() const { return interpolation == Interpolation::kPillow; }
  // Returns the part of a row's `columns` outside which it is sure to give only fill.
  [[nodiscard]] Range near_source(Range columns, int y) const;
  // Describes the interpolation of row `y` from column `x` on, where `pixels` is `footprint`.
  [[nodiscard]] WarpRow row(const View& pixels, Rect footprint, int x, int y) const;
  [[nodiscard]] WarpPlaces places() const;
};

inline std::array<int, 4> bounds_of(Rect rect) {
  return {rect.x.begin, rect.y.begin, rect.x.end, rect.y.end};
}

}  // namespace onecopy::image
