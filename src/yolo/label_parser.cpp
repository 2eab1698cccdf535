#include "yolo/label_parser.h"

#include <algorithm>
#include <cmath>
#include <optional>

#include "os/error.h"
#include "store/number.h"

namespace onecopy::yolo {
namespace {

constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
constexpr size_t kBoxValues = 4;
constexpr size_t kFewestPolygonValues = 6;
// A shape may overhang its image, but a coordinate this far out is in another unit.
constexpr double kLowestFraction = -1;
constexpr double kFractionLimit = 2;

bool is_space(char byte) { return byte == ' ' || byte == '\t' || byte == '\v' || byte == '\f'; }
bool is_line_end(char byte) { return byte == '\n' || byte == '\r'; }

std::optional<double> finite_number(std::string_view field) {
  if (field.starts_with('+') && !field.starts_with("+-")) field.remove_prefix(1);
  const auto value = store::parse_double(field);
  return value && std::isfinite(*value) ? value : std::nullopt;
}

std::string quoted_field(std::string_view field) {
  constexpr size_t kShownBytes = 40;
  constexpr std::string_view kHexDigits = "0123456789abcdef";
  std::string text = "'";
  for (const uint8_t byte : field.substr(0, kShownBytes)) {
    if (byte >= ' ' && byte <= '~') {
      text += char(byte);
    } else {
      text += {'\\', 'x', kHexDigits[byte >> 4], kHexDigits[byte & 15]};
    }
  }
  return text + (field.size() > kShownBytes ? "...'" : "'");
}

std::string count_fault(size_t values, KeypointShape keypoints) {
  const size_t fields = values + 1;
  if (keypoints.points > 0) {
    return concat("expected ", 1 + kBoxValues + keypoints.points * keypoints.values, " fields, found ",
                  fields, ". Write a class, a box and ", keypoints.points, " points of ", keypoints.values,
                  " values, or correct kpt_shape.");
  }
  if (values < kBoxValues) {
    return concat("expected 5 fields, found ", fields,
                  ". Write class, centre x, centre y, width and height.");
  }
  if (values == kBoxValues + 1) return "expected 5 fields, found 6. If the last is a confidence, remove it.";
  return concat("expected a class and pairs of x and y, found ", fields,
                " fields. Complete the polygon, or for keypoints give kpt_shape in the YAML.");
}

}  // namespace

LabelParser::LabelParser(std::string_view text, KeypointShape keypoints)
    : rest_(text), keypoints_(keypoints) {
  if (rest_.starts_with(kByteOrderMark)) rest_.remove_prefix(kByteOrderMark.size());
}

const LabelRow* LabelParser::next() {
  while (!rest_.empty()) {
    ++row_.line;
    row_.values.clear();
    row_.fault.clear();
    size_t fields = 0;
    for (std::string_view field; next_field(field); ++fields) {
      if (row_.fault.empty()) read_field(field, fields);
    }
    skip_line_end();
    if (fields == 0) continue;
    if (row_.fault.empty()) classify();
    if (!row_.fault.empty()) row_.kind = LabelRow::Kind::kFault;
    return &row_;
  }
  return nullptr;
}

// False at the end of the line.
bool LabelParser::next_field(std::string_view& field) {
  size_t start = 0;
  while (start < rest_.size() && is_space(rest_[start])) ++start;
  size_t end = start;
  while (end < rest_.size() && !is_space(rest_[end]) && !is_line_end(rest_[end])) ++end;
  field = rest_.substr(start, end - start);
  rest_.remove_prefix(end);
  return !field.empty();
}

void LabelParser::skip_line_end() {
  if (rest_.starts_with('\r')) rest_.remove_prefix(1);
  if (rest_.starts_with('\n')) rest_.remove_prefix(1);
}

void LabelParser::read_field(std::string_view field, size_t position) {
  const std::optional<double> number = finite_number(field);
  if (!number && (position > 0 || field.find_first_of(",;") != std::string_view::npos)) {
    row_.fault = concat("expected a number in field ", position + 1, ", found ", quoted_field(field),
                        ". Write numbers as in 0.25, with spaces between them.");
  } else if (position > 0 && number) {
    row_.values.push_back(*number);
  } else if (number && *number >= 0 && *number < kMaxClasses && *number == std::trunc(*number)) {
    row_.class_id = int64_t(*number);
  } else {
    row_.fault = concat("expected a class from 0 to ", kMaxClasses - 1, ", found ", quoted_field(field),
                        ". Write the class's position among the names.");
  }
}

void LabelParser::classify() {
  const std::span values(row_.values);
  const bool has_keypoints = keypoints_.points > 0;
  if (values.size() == kBoxValues) {
    row_.kind = LabelRow::Kind::kBox;
    require_fractions(values);
  } else if (has_keypoints && values.size() == kBoxValues + keypoints_.points * keypoints_.values) {
    row_.kind = LabelRow::Kind::kPose;
    require_fractions(values.first(kBoxValues));
    for (size_t at = kBoxValues; at < values.size(); at += keypoints_.values) {
      // Tools put any number in the place of a point that is not labelled.
      const bool is_labelled = keypoints_.values == 3 ? values[at + 2] > 0 : values[at] >= 0;
      if (is_labelled) require_fractions(values.subspan(at, 2));
    }
  } else if (!has_keypoints && values.size() >= kFewestPolygonValues && values.size() % 2 == 0) {
    row_.kind = LabelRow::Kind::kPolygon;
    require_fractions(values);
  } else {
    row_.fault = count_fault(values.size(), keypoints_);
  }
}

void LabelParser::require_fractions(std::span<const double> values) {
  const auto outside = std::ranges::find_if(
      values, [](double value) { return value < kLowestFraction || value >= kFractionLimit; });
  if (outside == values.end() || !row_.fault.empty()) return;
  const bool may_be_visibility = row_.kind == LabelRow::Kind::kPolygon && *outside == 2;
  row_.fault = concat("expected coordinates from 0 to 1, found ", *outside, ". ",
                      may_be_visibility ? "If these are keypoints, give kpt_shape in the YAML."
                                        : "Divide pixels by the image's width and height.");
}

}  // namespace onecopy::yolo
