// Affine and perspective warps are done as OpenCV's warpPerspective or Pillow's transform does them.
#pragma once

#include "image/filter.h"
#include "image/matrix.h"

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
  // `pixels` is that footprint, of which the caller has written what lies within the source.
  void apply(const Image& pixels, Rect region, const Surface& out) const;
};

}  // namespace onecopy::image
