#include "image/warp.h"

#include <cmath>
#include <cstring>

#include "image/kernels.h"
#include "image/paint.h"

namespace onecopy::image {
namespace {

// The margin covers a cubic's reach, and the kernels' own distance from the edges.
constexpr int kMargin = 4;

bool is_pillows(const Warp& warp) { return warp.interpolation == Interpolation::kPillow; }

// Returns an output pixel, as `inverse` takes it.
Point point_of(const Warp& warp, int x, int y) {
  const double half = is_pillows(warp) ? 0.5 : 0;
  return {x + half, y + half};
}

bool is_within(Point point, Size size) {
  return point[0] >= 0 && point[0] < size.width && point[1] >= 0 && point[1] < size.height;
}

// Returns the part of a row outside which an affine warp is sure to give only fill.
Range near_source(const Warp& warp, Range columns, int y) {
  if (!warp.inverse.is_affine()) return columns;
  const Point origin = warp.inverse(point_of(warp, 0, y));
  double low = columns.begin;
  double high = columns.end;
  for (size_t axis = 0; axis < 2; ++axis) {
    const double step = warp.inverse.m[3 * axis];
    const double before = -2 - origin[axis];
    const double after = (axis == 0 ? warp.source.width : warp.source.height) + 2 - origin[axis];
    if (step == 0) {
      if (before > 0 || after < 0) return {columns.begin, columns.begin};
      continue;
    }
    low = std::max(low, std::min(before / step, after / step));
    high = std::min(high, std::max(before / step, after / step) + 1);
  }
  return low < high ? Range{int(low), int(high)} : Range{columns.begin, columns.begin};
}

// Pillow's own test, in doubles: floats would put some pixels on the other side of the edge.
void cut_edges(const Warp& warp, Range columns, int y, uint8_t* out) {
  const auto cut = [&](int x) {
    const bool is_outside = !is_within(warp.inverse(point_of(warp, x, y)), warp.source);
    if (is_outside) std::memcpy(out + size_t(x - columns.begin) * 3, warp.fill.data(), 3);
    return is_outside || !warp.inverse.is_affine();
  };
  int left = columns.begin;
  while (left < columns.end && cut(left)) ++left;
  int right = columns.end - 1;
  while (right > left && cut(right)) --right;
}

void interpolate_row(const Warp& warp, const View& pixels, Rect footprint, Range columns, int y,
                     uint8_t* out) {
  const double half = is_pillows(warp) ? 0.5 : 0;
  const Matrix to_view = Matrix::shift(-footprint.x.begin - half, -footprint.y.begin - half) * warp.inverse;
  WarpRow row{pixels, {}, {}, !to_view.is_affine(), is_pillows(warp), is_pillows(warp) ? -1 : -0.75F};
  for (size_t axis = 0; axis < 3; ++axis) {
    row.start[axis] = float(to_view.row_times(axis, point_of(warp, columns.begin, y)));
    row.step[axis] = float(to_view.m[3 * axis]);
  }
  (warp.resample == Resample::kBicubic ? kernels().warp_bicubic : kernels().warp_bilinear)(
      row, columns.size(), out);
  if (is_pillows(warp)) cut_edges(warp, columns, y, out);
}

// `nearest` gives an output's pixel in the source.
template <typename Nearest>
void pick_along(const Warp& warp, const View& pixels, Rect footprint, Range columns, uint8_t* out,
                Nearest nearest) {
  const Rect known = footprint.within(Rect::of(warp.source));
  for (int column = columns.begin; column < columns.end; ++column, out += pixels.channels) {
    const auto [x, y] = nearest(column);
    const uint8_t* pixel = warp.fill.data();
    if (x >= known.x.begin && x < known.x.end && y >= known.y.begin && y < known.y.end)
      pixel = pixels.row(int(y) - footprint.y.begin) + size_t(int(x) - footprint.x.begin) * pixels.channels;
    if (pixels.channels == 1) {
      *out = *pixel;
    } else {
      std::memcpy(out, pixel, 3);
    }
  }
}

void pick_nearest_row(const Warp& warp, const View& pixels, Rect footprint, Range columns, int y,
                      uint8_t* out) {
  const Matrix& inverse = warp.inverse;
  const bool is_small = std::ranges::all_of(inverse.m, [](double each) { return std::abs(each) < 0x1p20; });
  if (is_pillows(warp) && inverse.is_affine() && !inverse.keeps_axes() && is_small) {
    // Pillow steps in 16.16 fixed point, which decides the pixels near a tie.
    const auto fixed = [](double value) { return int64_t(std::floor(value * 65536 + 0.5)); };
    const Point origin = inverse({0.5, 0.5});
    const std::array start{fixed(origin[0]) + fixed(inverse.m[1]) * y,
                           fixed(origin[1]) + fixed(inverse.m[4]) * y};
    const std::array step{fixed(inverse.m[0]), fixed(inverse.m[3])};
    return pick_along(warp, pixels, footprint, columns, out, [&](int x) {
      return std::array{(start[0] + step[0] * x) >> 16, (start[1] + step[1] * x) >> 16};
    });
  }
  const Matrix to_corners = is_pillows(warp) ? inverse : Matrix::shift(0.5, 0.5) * inverse;
  pick_along(warp, pixels, footprint, columns, out, [&](int x) { return to_corners(point_of(warp, x, y)); });
}

}  // namespace

Rect Warp::footprint(Rect region) const {
  Point low{HUGE_VAL, HUGE_VAL};
  Point high{-HUGE_VAL, -HUGE_VAL};
  for (const int y : {region.y.begin, region.y.end}) {
    for (const int x : {region.x.begin, region.x.end}) {
      const Point corner{double(x), double(y)};
      // The horizon is in view.
      if (!(inverse.row_times(2, corner) > 0)) return Rect::of(source).grown(kMargin);
      for (size_t axis = 0; axis < 2; ++axis) {
        low[axis] = std::min(low[axis], inverse(corner)[axis]);
        high[axis] = std::max(high[axis], inverse(corner)[axis]);
      }
    }
  }
  const auto range = [&](size_t axis, double length) {
    return Range{int(std::clamp(low[axis], 0.0, length - 1)),
                 int(std::clamp(high[axis], 0.0, length - 1)) + 1};
  };
  return Rect{range(0, source.width), range(1, source.height)}.grown(kMargin);
}

void Warp::apply(const Image& pixels, Rect region, const Surface& out) const {
  const Rect needed = footprint(region);
  const Rect written = needed.within(Rect::of(source)).relative_to(needed);
  if (!is_nearest(resample)) {
    if (is_pillows(*this)) {
      repeat_edges(pixels.surface(), written);
    } else {
      paint_around(pixels.surface(), written, fill);
    }
  }
  for (int y = region.y.begin; y < region.y.end; ++y) {
    const Surface line = out.part(Rect{region.x, {y, y + 1}}.relative_to(region));
    const Range columns = near_source(*this, region.x, y);
    const Rect inner{columns.moved(-region.x.begin), {0, 1}};
    paint_around(line, inner, fill);
    if (inner.is_empty()) continue;
    (is_nearest(resample) ? pick_nearest_row : interpolate_row)(*this, pixels.view(), needed, columns, y,
                                                                line.part(inner).data);
  }
}

}  // namespace onecopy::image
