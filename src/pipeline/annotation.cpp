#include "pipeline/annotation.h"

#include <algorithm>
#include <cmath>

#include "image/rle.h"
#include "os/error.h"

namespace onecopy::pipeline {
namespace {

using store::Value;
using Found = std::optional<Value>;

std::vector<int64_t> read_runs(const Value& rle, const Place& place, std::optional<image::Size> size) {
  constexpr const char* kFix = "Encode the mask again, at the size of its image.";
  const auto is_whole = [](double number) {
    return number >= 0 && number <= image::kMaxPixels && number == std::trunc(number);
  };
  const auto [sides, counts] = members_of(rle, "size", "counts");
  std::vector<double> numbers;
  if (!sides || !sides->finite_numbers(numbers) || numbers.size() != 2 ||
      !std::ranges::all_of(numbers, is_whole)) {
    place.refuse("segmentation.size", "a height and a width", sides, kFix);
  }
  const image::Size own{int(numbers[1]), int(numbers[0])};
  if (size && own != *size) {
    place.refuse("segmentation.size", concat("[", size->height, ", ", size->width, "]"),
                 concat("[", own.height, ", ", own.width, "]"), kFix);
  }
  std::optional<std::vector<int64_t>> runs;
  if (const auto text = counts ? counts->string() : std::nullopt) {
    runs = image::decode_counts(*text);
  } else if (counts && counts->finite_numbers(numbers) && std::ranges::all_of(numbers, is_whole)) {
    runs.emplace(numbers.begin(), numbers.end());
  }
  if (!runs) place.refuse("segmentation.counts", "run lengths", counts, kFix);
  double total = 0;
  for (const int64_t run : *runs) total += double(run);
  if (total != double(own.pixels())) {
    place.refuse("segmentation.counts", concat("runs of ", own.pixels(), " pixels in all"), concat(total),
                 kFix);
  }
  return *runs;
}

}  // namespace

std::string Place::path() const {
  return concat(list, "[", row, "]", annotation < 0 ? "" : concat(".annotations[", annotation, "]"));
}

void Place::refuse(const char* field, const std::string& expected, const std::string& found,
                   const char* fix) const {
  fail(Fault::kBadInput, *file, ": ", path(), ".", field, ": expected ", expected, ", found ", found, ". ",
       fix);
}

void Place::refuse(const char* field, const std::string& expected, const Found& found,
                   const char* fix) const {
  refuse(field, expected, found ? found->describe() : "nothing", fix);
}

Box read_box(const Found& bbox, const Place& place) {
  constexpr const char* kFix = "Write the box as [x, y, width, height], without quotes.";
  Box box{};
  const auto count = bbox ? bbox->numbers(box) : std::nullopt;
  if (!count) place.refuse("bbox", "a list of 4 numbers", bbox, kFix);
  if (*count != 4) place.refuse("bbox", "4 numbers", concat(*count), kFix);
  const auto finite = std::ranges::count_if(box, [](double value) { return std::isfinite(value); });
  if (finite != 4) place.refuse("bbox", "4 numbers", concat("only ", finite, " finite ones"), kFix);
  return {box[0], box[1], box[0] + box[2], box[1] + box[3]};
}

Segmentation Annotation::read_segmentation(std::optional<image::Size> size) const {
  if (!segmentation || segmentation->numbers({}) == size_t{0}) {
    place.refuse("segmentation", "polygons or run lengths", std::string("none"),
                 "Give every annotation a mask, or leave out masks=.");
  }
  if (segmentation->members({}, {})) return {{}, read_runs(*segmentation, place, size)};
  const auto refuse = [&](const std::string& instead) {
    place.refuse("segmentation", "lists of x, y pairs", instead, "Write it as [[x0, y0, x1, y1, x2, y2]].");
  };
  const auto lists = segmentation->items();
  if (!lists) refuse(segmentation->numbers({}) ? "one flat list" : segmentation->describe());
  Segmentation found;
  std::vector<double> numbers;
  for (const Value& list : lists.value_or(std::vector<Value>())) {
    if (!list.finite_numbers(numbers))
      refuse(numbers.empty() ? list.describe() : "an item that is no finite number");
    if (numbers.size() % 2 != 0) refuse(concat("a list of ", numbers.size(), " numbers"));
    if (numbers.size() < 6) continue;
    image::Polygon& polygon = found.polygons.emplace_back(numbers.size() / 2);
    // Far past any image, and no product of such numbers overflows.
    const auto bounded = [&](size_t i) { return std::clamp(numbers[i], -1e9, 1e9); };
    for (size_t i = 0; i < polygon.size(); ++i) polygon[i] = {bounded(2 * i), bounded(2 * i + 1)};
  }
  return found;
}

std::vector<double> Annotation::read_keypoints(size_t count) const {
  constexpr const char* kFix = "Give x, y and a visibility for each of its category's keypoints.";
  std::vector<double> numbers;
  if (keypoints && !keypoints->finite_numbers(numbers)) {
    place.refuse("keypoints", "a list of numbers",
                 numbers.empty() ? keypoints->describe() : "an item that is no finite number", kFix);
  }
  if (!numbers.empty() && numbers.size() != 3 * count) {
    place.refuse("keypoints", concat(3 * count, " numbers"), concat(numbers.size()), kFix);
  }
  return numbers;
}

}  // namespace onecopy::pipeline
