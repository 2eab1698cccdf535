#include "image/mask.h"

#include <cmath>
#include <cstdlib>
#include <functional>

namespace onecopy::image {
namespace {

using Pixel = std::array<int, 2>;

// pycocotools draws edges on a grid this many times finer. Pixel i's centre is then between the fine
// lines kFine * i + 2 and kFine * i + 3.
constexpr int kFine = 5;

// Rounds as C casts, toward zero.
int fine_round(double value) { return int(value + 0.5); }  // NOLINT(bugprone-incorrect-roundings)

Pixel on_fine_grid(const Point& point) {
  constexpr double kFarthest = 1e8;
  return {fine_round(kFine * std::clamp(point[0], -kFarthest, kFarthest)),
          fine_round(kFine * std::clamp(point[1], -kFarthest, kFarthest))};
}

// Returns the first pixel whose centre lies past a fine line.
int pixel_after(int fine, int length) { return std::clamp((fine + 2) / kFine, 0, length); }

// Adds where an edge crosses the centre of each of `columns`.
void trace_edge(Pixel from, Pixel to, Size size, Range columns, std::vector<Pixel>& changes) {
  const Range crossed = Range{pixel_after(std::min(from[0], to[0]), size.width),
                              pixel_after(std::max(from[0], to[0]), size.width)}
                            .within(columns);
  if (crossed.size() == 0) return;
  const bool is_steep = std::abs(to[0] - from[0]) < std::abs(to[1] - from[1]);
  const size_t along = is_steep ? 1 : 0;
  if (from[along] > to[along]) std::swap(from, to);
  const int steps = to[along] - from[along];
  if (steps == 0) return;
  const double slope = double(to[1 - along] - from[1 - along]) / steps;
  const auto across = [&](int step) { return fine_round(from[1 - along] + slope * step); };
  for (int x = crossed.begin; x < crossed.end; ++x) {
    const int line = kFine * x + 2;
    int fine_y = 0;
    if (is_steep) {
      int before = 0;  // the last step on the side of the line where the edge starts
      for (int after = steps; after - before > 1;) {
        const int middle = before + (after - before) / 2;
        const bool has_crossed = (across(middle) <= line) != (slope > 0);
        if (has_crossed) {
          after = middle;
        } else {
          before = middle;
        }
      }
      fine_y = from[1] + before;
    } else {
      fine_y = std::min(across(line - from[0]), across(line + 1 - from[0]));
    }
    changes.push_back({x, pixel_after(fine_y, size.height)});
  }
}

std::vector<Pixel> trace_outline(const Polygon& polygon, Size size, Range columns) {
  std::vector<Pixel> changes;
  if (polygon.empty()) return changes;
  changes.reserve(polygon.size());
  Pixel from = on_fine_grid(polygon.back());
  for (const Point& point : polygon) {
    const Pixel to = on_fine_grid(point);
    trace_edge(from, to, size, columns, changes);
    from = to;
  }
  return changes;
}

// Two changes at one pixel cancel.
bool has_ones(std::vector<Pixel> changes) {
  int rows = 0;
  for (const Pixel& change : changes) rows ^= change[1];
  if (rows != 0) return true;  // which spares nearly every sort
  std::ranges::sort(changes);
  for (size_t i = 0; i + 1 < changes.size(); i += 2) {
    if (changes[i] != changes[i + 1]) return true;
  }
  return false;
}

Rect bounds_of(const std::vector<Pixel>& changes) {
  if (changes.empty()) return {};
  Rect bounds{{INT32_MAX, 0}, {INT32_MAX, 0}};
  for (const auto [x, y] : changes) {
    bounds.x = {std::min(bounds.x.begin, x), std::max(bounds.x.end, x + 1)};
    bounds.y = {std::min(bounds.y.begin, y), std::max(bounds.y.end, y)};
  }
  return bounds;
}

// Calls `visit` with each pixel of an edge's line, as OpenCV draws it from its left end.
template <typename Visit>
void draw_line(Pixel from, Pixel to, Visit visit) {
  if (from[0] > to[0]) std::swap(from, to);
  const Pixel lengths{to[0] - from[0], std::abs(to[1] - from[1])};
  const Pixel signs{1, to[1] < from[1] ? -1 : 1};
  const size_t along = lengths[1] > lengths[0] ? 1 : 0;
  for (int step = 0, error = lengths[along]; step <= lengths[along]; ++step) {
    visit(from);
    from[along] += signs[along];
    error -= 2 * lengths[1 - along];
    if (error < 0) {
      error += 2 * lengths[along];
      from[1 - along] += signs[1 - along];
    }
  }
}

}  // namespace

bool covers_a_pixel(const Polygon& polygon, Size size) {
  if (polygon.empty()) return false;
  // One column through the middle nearly always settles it.
  const double middle = (polygon.front()[0] + polygon[polygon.size() / 2][0]) / 2;
  const auto column = int(std::clamp<double>(middle, 0, size.width - 1));
  if (has_ones(trace_outline(polygon, size, {column, column + 1}))) return true;
  return has_ones(trace_outline(polygon, size, {0, std::min(size.width, kMaxSide)}));
}

Mask::Mask(const std::vector<Pixel>& changes) : Mask(changes, bounds_of(changes)) {}

Mask::Mask(const std::vector<Pixel>& changes, Rect bounds) : bounds_(bounds) {
  const size_t width = bounds_.x.size();
  bits_.resize(width * (bounds_.y.size() + 1));
  for (const auto [x, y] : changes) bits_[(y - bounds_.y.begin) * width + x - bounds_.x.begin] ^= 1;
  for (size_t at = width; at < bits_.size(); at += width) {
    uint8_t* line = &bits_[at];
    std::transform(line, line + width, line - width, line, std::bit_xor());
  }
}

Mask Mask::of_polygon(const Polygon& polygon, Size size) {
  return Mask(trace_outline(polygon, size, {0, size.width}));
}

Mask Mask::of_outline(const Polygon& polygon, Size size) {
  std::vector<Pixel> corners;
  corners.reserve(polygon.size());
  for (const auto [x, y] : polygon) {
    const Pixel pixel{int(std::clamp<double>(x, 0, size.width)), int(std::clamp<double>(y, 0, size.height))};
    // Comparing the arrays would call memcmp.
    if (corners.empty() || corners.back()[0] != pixel[0] || corners.back()[1] != pixel[1])
      corners.push_back(pixel);
  }
  std::vector<Pixel> changes;
  std::vector<Pixel> outline;
  changes.reserve(corners.size());
  outline.reserve(2 * corners.size());
  for (size_t i = 0; i < corners.size(); ++i) {
    const Pixel to = corners[i + 1 == corners.size() ? 0 : i + 1];
    const int last_column = std::max(corners[i][0], to[0]);
    // Any pixel of the line will do for a column's change, since the line itself is set afterwards.
    draw_line(corners[i], to, [&, column = -1](Pixel pixel) mutable {
      outline.push_back(pixel);
      if (std::exchange(column, pixel[0]) != pixel[0] && pixel[0] != last_column) changes.push_back(pixel);
    });
  }
  Rect bounds = bounds_of(corners);
  ++bounds.y.end;
  Mask mask(changes, bounds);
  for (const auto [x, y] : outline)
    mask.bits_[size_t(y - bounds.y.begin) * bounds.x.size() + x - bounds.x.begin] = 1;
  return mask;
}

Mask Mask::of_runs(std::span<const int64_t> runs, Size size) {
  std::vector<Pixel> changes;
  int64_t at = 0;
  for (size_t i = 0; i + 1 < runs.size(); i += 2) {
    at += runs[i];
    for (const int64_t end = at + runs[i + 1]; at < end;) {
      const auto x = int(at / size.height);
      const auto top = int(at % size.height);
      const auto bottom = int(std::min<int64_t>(top + end - at, size.height));
      changes.insert(changes.end(), {{x, top}, {x, bottom}});
      at += bottom - top;
    }
  }
  return Mask(changes);
}

bool Mask::add_to(const Surface& out, Rect region) const {
  const Rect both = region.within(bounds_);
  const int count = both.x.size();
  uint8_t any = 0;
  for (int y = both.y.begin; y < both.y.end && count != 0; ++y) {
    const uint8_t* bits = row(y) + (both.x.begin - bounds_.x.begin);
    uint8_t* line = out.row(y - region.y.begin) + (both.x.begin - region.x.begin);
    for (int i = 0; i < count; ++i) {
      any |= bits[i];
      line[i] |= bits[i];
    }
  }
  return any != 0;
}

bool Mask::add_to(uint8_t* out, std::span<const int> columns, std::span<const int> rows) const {
  // The columns only rise or only fall, so those within the bounds lie side by side.
  const auto is_within = [&](int x) { return bounds_.x.contains(x); };
  const auto first = std::ranges::find_if(columns, is_within);
  const std::span within(first, std::find_if_not(first, columns.end(), is_within));
  const int left = bounds_.x.begin;
  uint8_t any = 0;
  for (size_t j = 0; j < rows.size(); ++j) {
    if (!bounds_.y.contains(rows[j])) continue;
    const uint8_t* bits = row(rows[j]);
    uint8_t* line = out + j * columns.size() + (first - columns.begin());
    for (const int x : within) {
      *line |= bits[x - left];
      any |= *line;
      ++line;
    }
  }
  return any != 0;
}

}  // namespace onecopy::image
