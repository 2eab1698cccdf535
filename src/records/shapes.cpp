#include "records/shapes.h"

#include <algorithm>
#include <cmath>

#include "image/rle.h"

namespace onecopy::pipeline {
namespace {

using image::Point;
using image::Size;
using store::Value;

constexpr const char* kPolygonFix = "Write it as [[x0, y0, x1, y1, x2, y2]].";

bool is_count(double number) { return number >= 0 && number <= INT32_MAX && number == std::trunc(number); }

// The bound is far past any image, and no product of such numbers overflows.
double bounded(double coordinate) { return std::clamp(coordinate, -1e9, 1e9); }

// Returns the corners of the pixels where each run of ones begins and ends, or of the columns that it
// crosses.
std::vector<Point> corners_of_runs(std::span<const int64_t> runs, int height) {
  std::vector<Point> corners;
  int64_t at = 0;
  for (size_t i = 0; i + 1 < runs.size(); i += 2) {
    const int64_t first = at + runs[i];
    at = first + runs[i + 1];
    if (at == first) continue;
    const int64_t left = first / height;
    const int64_t right = (at - 1) / height + 1;
    const bool is_in_one_column = right - left == 1;
    corners.push_back({double(left), double(is_in_one_column ? first % height : 0)});
    corners.push_back({double(right), double(is_in_one_column ? (at - 1) % height + 1 : height)});
  }
  return corners;
}

}  // namespace

Box extent_of(std::span<const Point> points) {
  Box box{HUGE_VAL, HUGE_VAL, -HUGE_VAL, -HUGE_VAL};
  for (const auto [x, y] : points)
    box = {std::min(box[0], x), std::min(box[1], y), std::max(box[2], x), std::max(box[3], y)};
  return box;
}

bool is_empty_within(const Box& box, Size size) {
  const auto has_length = [](double low, double high, double side) {
    return float(std::clamp(low, 0.0, side)) < float(std::clamp(high, 0.0, side));
  };
  return !has_length(box[0], box[2], size.width) || !has_length(box[1], box[3], size.height);
}

std::optional<Box> Segmentation::extent() const {
  std::vector<Point> points = corners_of_runs(runs, size_of_runs.height);
  for (const image::Polygon& polygon : polygons) points.insert(points.end(), polygon.begin(), polygon.end());
  return points.empty() ? std::nullopt : std::optional(extent_of(points));
}

bool Segmentation::covers_a_pixel(Size size) const {
  for (size_t i = 1; i < runs.size(); i += 2) {
    if (runs[i] != 0) return true;
  }
  return std::ranges::any_of(polygons, [&](const auto& each) { return image::covers_a_pixel(each, size); });
}

std::string ShapeReader::describe_bad_list(const Value& list) const {
  return values_.empty() ? list.describe() : "an item that is no finite number";
}

Box ShapeReader::box(const Found& bbox, const Place& place) {
  const auto refuse = [&](const char* expected, const auto& found) {
    place.refuse("malformed-box", "bbox", expected, found, "Write the box as [x, y, width, height].");
  };
  const auto count = bbox ? bbox->numbers({}) : std::nullopt;
  if (!count) refuse("a list of 4 numbers", bbox);
  if (count != size_t{4}) refuse("4 numbers", concat(count.value_or(0)));
  if (bbox && !numbers.numbers(*bbox, values_)) {
    const auto finite = std::ranges::count_if(values_, [](double value) { return std::isfinite(value); });
    refuse("4 numbers", concat("only ", finite, " finite ones"));
  }
  return {values_[0], values_[1], values_[0] + values_[2], values_[1] + values_[3]};
}

void ShapeReader::read_rle(const Value& rle, const Place& place, std::optional<Size> size,
                           Segmentation& found) {
  const auto refuse = [&](const char* field, const std::string& expected, const auto& instead) {
    place.refuse("bad-rle", field, expected, instead, "Encode the mask again, at the size of its image.");
  };
  const auto read_counts = [&](const Found& list) {
    return list && numbers.numbers(*list, values_) && std::ranges::all_of(values_, is_count);
  };
  const auto [sides, counts] = members_of(rle, "size", "counts");
  if (!read_counts(sides) || values_.size() != 2) refuse("segmentation.size", "a height and a width", sides);
  const Size own{int(values_[1]), int(values_[0])};
  if (size && own != *size) {
    refuse("segmentation.size", concat("[", size->height, ", ", size->width, "]"),
           concat("[", own.height, ", ", own.width, "]"));
  }
  std::optional<std::vector<int64_t>> runs;
  if (const auto text = counts ? counts->string() : std::nullopt) {
    runs = image::decode_counts(*text);
  } else if (read_counts(counts)) {
    runs.emplace(values_.begin(), values_.end());
  }
  if (!runs) refuse("segmentation.counts", "RLE", counts);
  found.runs = std::move(runs).value_or(std::vector<int64_t>());
  found.size_of_runs = own;
  double total = 0;
  for (const int64_t run : found.runs) total += double(run);
  if (total != double(own.pixels()))
    refuse("segmentation.counts", concat("runs of ", own.pixels(), " pixels in all"), concat(total));
}

void ShapeReader::add_polygon(const Place& place, Segmentation& found) const {
  if (values_.size() % 2 != 0) {
    place.refuse("malformed-polygon", "segmentation", "lists of x, y pairs",
                 concat("a list of ", values_.size(), " numbers"), kPolygonFix);
  }
  if (values_.size() < 6) {
    found.has_short_polygons = true;
    return;
  }
  image::Polygon& polygon = found.polygons.emplace_back(values_.size() / 2);
  for (size_t i = 0; i < polygon.size(); ++i)
    polygon[i] = {bounded(values_[2 * i]), bounded(values_[2 * i + 1])};
}

Segmentation ShapeReader::segmentation(const Found& given, const Place& place, std::optional<Size> size) {
  if (!given || !is_given(given)) {
    place.refuse("no-segmentation", "segmentation", "polygons or RLE", std::string("none"),
                 "Give every annotation a mask, or leave out masks=.");
  }
  Segmentation found;
  if (given->members({}, {})) {
    read_rle(*given, place, size, found);
    return found;
  }
  const auto lists = given->items();
  const bool is_nested = lists && lists->front().numbers({});
  found.is_one_flat_list = !is_nested;
  const std::span<const Value> polygons = is_nested ? std::span(*lists) : std::span(&*given, 1);
  for (const Value& list : polygons) {
    if (!numbers.numbers(list, values_))
      place.refuse("malformed-polygon", "segmentation", "lists of x, y pairs", describe_bad_list(list),
                   kPolygonFix);
    add_polygon(place, found);
  }
  return found;
}

std::vector<double> ShapeReader::keypoints(const Found& given, const Place& place, size_t count) {
  constexpr const char* kFix = "Give x, y and a visibility for each of its category's keypoints.";
  if (!given) return {};
  if (!numbers.numbers(*given, values_))
    place.refuse("malformed-keypoints", "keypoints", "a list of numbers", describe_bad_list(*given), kFix);
  if (!values_.empty() && values_.size() != 3 * count)
    place.refuse("malformed-keypoints", "keypoints", concat(3 * count, " numbers"), concat(values_.size()),
                 kFix);
  return values_;
}

Corners ShapeReader::oriented_box(const Found& given, const Place& place) {
  if (!given || !numbers.numbers(*given, values_) || values_.size() != 8) {
    place.refuse("malformed-box", "oriented_box", "x and y of 4 corners", given,
                 "Give every annotation of the split four corners, or leave out oriented_boxes=.");
  }
  Corners corners{};
  for (size_t i = 0; i < corners.size(); ++i)
    corners[i] = {bounded(values_[2 * i]), bounded(values_[2 * i + 1])};
  return corners;
}

}  // namespace onecopy::pipeline
