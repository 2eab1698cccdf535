#include "image/warp.h"

#include <cmath>
#include <cstring>

#include "image/kernels.h"
#include "image/paint.h"

namespace onecopy::image {
namespace {

// The margin covers a cubic's reach, and the kernels' own distance from the edges.
constexpr int kMargin = 4;

double half_of(const Warp& warp) { return warp.interpolation == Interpolation::kPillow ? 0.5 : 0; }

// Returns an output pixel, as `inverse` takes it.
Point point_of(const Warp& warp, int x, int y) { return {x + half_of(warp), y + half_of(warp)}; }

// Pillow's own test, in doubles: floats would put some pixels on the other side of the edge.
void cut_edges(const Warp& warp, const WarpPlaces& places, Range columns, int y, uint8_t* out) {
  const auto cut = [&](int x) {
    const bool is_outside = !pixel::is_within(places.exact(x, y), bounds_of(Rect::of(warp.source)));
    if (is_outside) std::memcpy(out + size_t(x - columns.begin) * 3, warp.fill.data(), 3);
    return is_outside || !warp.inverse.is_affine();
  };
  int left = columns.begin;
  while (left < columns.end && cut(left)) ++left;
  int right = columns.end - 1;
  while (right > left && cut(right)) --right;
}

// `nearest` gives an output's pixel in the source.
template <typename Nearest>
void pick_along(const Warp& warp, const View& pixels, Rect footprint, Range columns, uint8_t* out,
                Nearest nearest) {
  const auto known = bounds_of(footprint.within(Rect::of(warp.source)));
  for (int column = columns.begin; column < columns.end; ++column, out += pixels.channels) {
    const auto place = nearest(column);
    const uint8_t* picked = warp.fill.data();
    if (pixel::is_within(place, known)) {
      picked = pixels.row(int(place[1]) - footprint.y.begin) +
               size_t(int(place[0]) - footprint.x.begin) * pixels.channels;
    }
    if (pixels.channels == 1) {
      *out = *picked;
    } else {
      std::memcpy(out, picked, 3);
    }
  }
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

Range Warp::near_source(Range columns, int y) const {
  if (!inverse.is_affine()) return columns;
  const Point origin = inverse(point_of(*this, 0, y));
  double low = columns.begin;
  double high = columns.end;
  for (size_t axis = 0; axis < 2; ++axis) {
    const double step = inverse.m[3 * axis];
    const double before = -2 - origin[axis];
    const double after = (axis == 0 ? source.width : source.height) + 2 - origin[axis];
    if (step == 0) {
      if (before > 0 || after < 0) return {columns.begin, columns.begin};
      continue;
    }
    low = std::max(low, std::min(before / step, after / step));
    high = std::min(high, std::max(before / step, after / step) + 1);
  }
  return low < high ? Range{int(low), int(high)} : Range{columns.begin, columns.begin};
}

WarpRow Warp::row(const View& pixels, Rect footprint, int x, int y) const {
  const double half = half_of(*this);
  const Matrix to_view = Matrix::shift(-footprint.x.begin - half, -footprint.y.begin - half) * inverse;
  const bool is_pillows = interpolation == Interpolation::kPillow;
  WarpRow row{pixels.data,
              {pixels.size.width, pixels.size.height},
              pixels.stride,
              {},
              {},
              !to_view.is_affine(),
              is_pillows,
              is_pillows ? -1 : -0.75F};
  for (size_t axis = 0; axis < 3; ++axis) {
    row.start[axis] = float(to_view.row_times(axis, point_of(*this, x, y)));
    row.step[axis] = float(to_view.m[3 * axis]);
  }
  return row;
}

WarpPlaces Warp::places() const {
  if (interpolation != Interpolation::kPillow)
    return {Matrix::shift(0.5, 0.5) * inverse, 0, false, {}, {}, {}};
  const bool is_small = std::ranges::all_of(inverse.m, [](double each) { return std::abs(each) < 0x1p20; });
  if (!inverse.is_affine() || inverse.keeps_axes() || !is_small) return {inverse, 0.5, false, {}, {}, {}};
  const auto fixed = [](Point point) {
    return std::array{int64_t(std::floor(point[0] * 65536 + 0.5)),
                      int64_t(std::floor(point[1] * 65536 + 0.5))};
  };
  const auto& m = inverse.m;
  return {inverse, 0.5, true, fixed(inverse({0.5, 0.5})), fixed({m[0], m[3]}), fixed({m[1], m[4]})};
}

void Warp::apply(const View& pixels, Rect region, const Surface& out) const {
  const Rect needed = footprint(region);
  const WarpPlaces where = places();
  for (int y = region.y.begin; y < region.y.end; ++y) {
    const Surface line = out.part(Rect{region.x, {y, y + 1}}.relative_to(region));
    const Range columns = near_source(region.x, y);
    const Rect inner{columns.moved(-region.x.begin), {0, 1}};
    paint_around(line, inner, fill);
    if (inner.is_empty()) continue;
    uint8_t* first = line.part(inner).data;
    if (!is_nearest(resample)) {
      (resample == Resample::kBicubic ? kernels().warp_bicubic : kernels().warp_bilinear)(
          row(pixels, needed, columns.begin, y), columns.size(), first);
      if (cuts_edges()) cut_edges(*this, where, columns, y, first);
    } else if (where.is_stepped) {
      pick_along(*this, pixels, needed, columns, first, [where, y](int x) { return where.stepped(x, y); });
    } else {
      pick_along(*this, pixels, needed, columns, first, [where, y](int x) { return where.exact(x, y); });
    }
  }
}

}  // namespace onecopy::image
