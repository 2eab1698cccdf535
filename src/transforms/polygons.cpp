#include "transforms/polygons.h"

#include <cmath>

namespace onecopy::pipeline {
namespace {

using image::Point;
using image::Polygon;
using image::Rect;

// Returns where an edge crosses a line along which `axis` is constant, unless both ends are on one side of
// it.
std::optional<Point> crossing_of(Point from, Point to, size_t axis, double line) {
  const double from_depth = from[axis] - line;
  const double to_depth = to[axis] - line;
  if (!(from_depth * to_depth < 0)) return std::nullopt;
  Point crossing{};
  crossing[axis] = line;
  crossing[1 - axis] = std::lerp(from[1 - axis], to[1 - axis], from_depth / (from_depth - to_depth));
  return crossing;
}

// Returns the part of a polygon on the side of a line that `sign` points to.
Polygon cut(const Polygon& polygon, size_t axis, double line, double sign) {
  Polygon kept;
  for (size_t i = 0; i < polygon.size(); ++i) {
    const Point& from = polygon[i];
    if ((from[axis] - line) * sign >= 0) kept.push_back(from);
    if (const auto crossing = crossing_of(from, polygon[(i + 1) % polygon.size()], axis, line))
      kept.push_back(*crossing);
  }
  return kept;
}

bool encloses(const Polygon& polygon, Point point) {
  bool is_inside = false;
  Point from = polygon.back();
  for (const Point& to : polygon) {
    if ((from[1] > point[1]) != (to[1] > point[1]))
      is_inside ^= point[0] < from[0] + (to[0] - from[0]) * (point[1] - from[1]) / (to[1] - from[1]);
    from = to;
  }
  return is_inside;
}

// Cutting the polygon would not do: the edges that join its pieces can reach farther than they.
void add_visible_extremes(const Polygon& polygon, const Box& view, std::vector<Point>& points) {
  const Box extent = extent_of(polygon);
  const auto is_visible = [&](Point point) { return clamped(point, view) == point; };
  if (is_visible({extent[0], extent[1]}) && is_visible({extent[2], extent[3]})) {
    points.insert(points.end(), {{extent[0], extent[1]}, {extent[2], extent[3]}});
    return;
  }
  if (extent[2] < view[0] || extent[0] > view[2] || extent[3] < view[1] || extent[1] > view[3]) return;
  Point from = polygon.back();
  for (const Point& to : polygon) {
    if (is_visible(to)) points.push_back(to);
    for (size_t side = 0; side < 4; ++side) {
      if (const auto crossing = crossing_of(from, to, side % 2, view[side]);
          crossing && is_visible(*crossing))
        points.push_back(*crossing);
    }
    from = to;
  }
  for (const Point corner :
       {Point{view[0], view[1]}, {view[2], view[1]}, {view[0], view[3]}, {view[2], view[3]}}) {
    if (clamped(corner, extent) == corner && encloses(polygon, corner)) points.push_back(corner);
  }
}

Polygon convex_hull(Polygon points) {
  std::ranges::sort(points);
  Polygon hull;
  for (int half = 0; half < 2; ++half) {
    const size_t start = hull.size();
    for (const Point& point : points) {
      while (hull.size() >= start + 2) {
        const auto [ax, ay] = hull[hull.size() - 2];
        const auto [bx, by] = hull.back();
        if ((bx - ax) * (point[1] - ay) > (by - ay) * (point[0] - ax)) break;
        hull.pop_back();
      }
      hull.push_back(point);
    }
    hull.pop_back();
    std::ranges::reverse(points);
  }
  return hull;
}

// Returns the rectangle around `points` that has a side parallel to a line, and its area.
std::pair<Corners, double> rectangle_along(Point from, Point to, Polygon points) {
  const double across = to[0] - from[0];
  const double down = to[1] - from[1];
  const double length = std::sqrt(across * across + down * down);  // std::hypot differs between systems
  const double cos = across / length;
  const double sin = down / length;
  std::ranges::transform(points, points.begin(), image::Matrix::linear(cos, sin, -sin, cos));
  const Box box = extent_of(points);
  const auto back = image::Matrix::linear(cos, -sin, sin, cos);
  return {{back({box[0], box[1]}), back({box[2], box[1]}), back({box[2], box[3]}), back({box[0], box[3]})},
          area_of(box)};
}

}  // namespace

double shared_area(const Box& first, const Box& second) {
  return std::max(std::min(first[2], second[2]) - std::max(first[0], second[0]), 0.0) *
         std::max(std::min(first[3], second[3]) - std::max(first[1], second[1]), 0.0);
}

std::optional<Box> clipped(const Box& box, Rect rect) {
  const auto [left, top, right, bottom] = clamped_box(box, rect);
  // Batches hold floats, and a model cannot take a box that has no area as those.
  if (!(float(left) < float(right) && float(top) < float(bottom))) return std::nullopt;
  return Box{left, top, right, bottom};
}

Polygon cut_to(const Polygon& polygon, Rect rect) {
  return cut(cut(cut(cut(polygon, 0, rect.x.begin, 1), 0, rect.x.end, -1), 1, rect.y.begin, 1), 1, rect.y.end,
             -1);
}

std::optional<Box> visible_extent(std::span<const Polygon> polygons, Rect rect) {
  std::vector<Point> points;
  for (const Polygon& polygon : polygons) add_visible_extremes(polygon, box_of(rect), points);
  return points.empty() ? std::nullopt : std::optional(extent_of(points));
}

Polygon with_points(const Polygon& polygon, size_t count) {
  const size_t edges = polygon.size();
  if (count < edges + 3) return polygon;
  // Places count edges from the first point, and the added ones include both ends.
  const size_t added = count - edges - 1;
  const double step = double(edges) / double(added - 1);
  Polygon dense;
  dense.reserve(count);
  size_t next = 0;
  for (size_t edge = 0; edge < edges; ++edge) {
    const Point from = polygon[edge];
    const Point to = polygon[(edge + 1) % edges];
    dense.push_back(from);
    for (; next + 1 < added && double(next) * step < double(edge + 1); ++next) {
      const double way = double(next) * step - double(edge);
      dense.push_back({from[0] + (to[0] - from[0]) * way, from[1] + (to[1] - from[1]) * way});
    }
  }
  dense.resize(count, polygon[0]);
  return dense;
}

// One of its sides lies along an edge of the hull.
Corners smallest_rectangle(Polygon points) {
  const Point any = points.at(0);
  const Polygon hull = convex_hull(std::move(points));
  Corners best{any, any, any, any};
  double least = HUGE_VAL;
  for (size_t i = 0; i < hull.size(); ++i) {
    const Point& to = hull[(i + 1) % hull.size()];
    if (to == hull[i]) continue;
    const auto [corners, area] = rectangle_along(hull[i], to, hull);
    if (area >= least) continue;
    least = area;
    best = corners;
  }
  return best;
}

Polygon visible_part_of_box(const Polygon& corners, Rect rect) {
  if (std::ranges::all_of(corners, [&](Point point) { return clamped(point, rect) == point; }))
    return corners;
  const Corners whole = smallest_rectangle(corners);
  const Polygon visible = cut_to(corners, rect);
  if (visible.size() < 3 || whole[0] == whole[1]) return {};
  const Corners part = rectangle_along(whole[0], whole[1], visible).first;
  return {part.begin(), part.end()};
}

}  // namespace onecopy::pipeline
