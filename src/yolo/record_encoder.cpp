#include "yolo/record_encoder.h"

#include <simdjson.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <span>
#include <unordered_set>

namespace onecopy::yolo {
namespace {

using store::Encoder;
using store::Number;

// Finer than the six decimals of a usual label, and three bytes a coordinate in the store.
constexpr uint32_t kPixelDecimals = 4;
constexpr double kStepsPerPixel = 1e4;

Number rounded(double pixels) {
  constexpr double kFarOutside = 1e9;
  const double steps = std::clamp(pixels, -kFarOutside, kFarOutside) * kStepsPerPixel;
  return Number::decimal(int64_t(steps + std::copysign(0.5, steps)), kPixelDecimals);
}

void put_integer(Encoder& encoder, std::string_view key, int64_t value) {
  encoder.key(key);
  encoder.number(Number::integer(value));
}

// A path need not be valid text, and is then kept as bytes.
void put_text(Encoder& encoder, std::string_view key, std::string_view text) {
  encoder.key(key);
  const bool is_text = simdjson::validate_utf8(text.data(), text.size());
  encoder.sized(is_text ? store::Tag::kString : store::Tag::kBytes, as_bytes(text));
}

void put_points(Encoder& encoder, std::span<const double> fractions, image::Size size) {
  const size_t list = encoder.start_list();
  for (size_t at = 0; at < fractions.size(); at += 2) {
    encoder.number(rounded(fractions[at] * size.width));
    encoder.number(rounded(fractions[at + 1] * size.height));
  }
  encoder.finish_list(list, fractions.size());
}

// x, y, width and height, as fractions of the image.
std::array<double, 4> box_of(const LabelRow& row) {
  const std::vector<double>& values = row.values;
  if (row.kind != LabelRow::Kind::kPolygon) {
    return {values[0] - values[2] / 2, values[1] - values[3] / 2, values[2], values[3]};
  }
  std::array low{values[0], values[1]};
  std::array high = low;
  for (size_t at = 2; at < values.size(); ++at) {
    low[at % 2] = std::min(low[at % 2], values[at]);
    high[at % 2] = std::max(high[at % 2], values[at]);
  }
  return {low[0], low[1], high[0] - low[0], high[1] - low[1]};
}

void put_keypoints(Encoder& encoder, std::span<const double> values, KeypointShape shape, image::Size size) {
  const size_t list = encoder.start_list();
  for (size_t at = 0; at < values.size(); at += shape.values) {
    const double x = values[at];
    const double y = values[at + 1];
    const double implied_visibility = x < 0 || y < 0 ? 0 : 1;
    encoder.number(rounded(x * size.width));
    encoder.number(rounded(y * size.height));
    encoder.number(rounded(shape.values == 3 ? values[at + 2] : implied_visibility));
  }
  encoder.finish_list(list, 3 * shape.points);
}

void put_shapes(Encoder& encoder, const LabelRow& row, image::Size size, const Task& task) {
  encoder.key("bbox");
  put_points(encoder, box_of(row), size);
  if (row.kind == LabelRow::Kind::kPose) {
    encoder.key("keypoints");
    put_keypoints(encoder, std::span(row.values).subspan(4), task.keypoints, size);
  }
  if (row.kind == LabelRow::Kind::kPolygon) {
    encoder.key("segmentation");
    const size_t polygons = encoder.start_list();
    put_points(encoder, row.values, size);
    encoder.finish_list(polygons, 1);
  }
  if (task.has_oriented_boxes && row.has_four_corners()) {
    encoder.key("oriented_box");
    put_points(encoder, row.values, size);
  }
}

void put_instance(Encoder& encoder, const LabelRow& row, image::Size size, const Task& task) {
  const Encoder::OpenDict instance = encoder.start_dict();
  if (row.kind == LabelRow::Kind::kFault) {
    put_text(encoder, "fault", row.fault);
  } else {
    put_integer(encoder, "category_id", row.class_id);
    put_shapes(encoder, row, size, task);
  }
  put_integer(encoder, "line", int64_t(row.line));
  encoder.finish_dict(instance);
}

size_t hash_of(const LabelRow& row) {
  const std::string_view bytes(reinterpret_cast<const char*>(row.values.data()),
                               row.values.size() * sizeof(double));
  return std::hash<std::string_view>()(bytes) + size_t(row.class_id);
}

Encoder::OpenDict start_record(Encoder& encoder, const RecordHead& head) {
  encoder.start_row();
  const Encoder::OpenDict record = encoder.start_dict();
  put_integer(encoder, "id", head.id);
  put_text(encoder, "file_name", head.file_name);
  if (!head.source.empty()) put_text(encoder, "source", head.source);
  return record;
}

}  // namespace

void encode_record(Encoder& encoder, const RecordHead& head, image::Size size, std::string_view labels,
                   const Task& task) {
  const Encoder::OpenDict record = start_record(encoder, head);
  put_integer(encoder, "width", size.width);
  put_integer(encoder, "height", size.height);
  encoder.key("annotations");
  const size_t list = encoder.start_list();
  size_t count = 0;
  LabelParser parser(labels, task.keypoints);
  std::unordered_set<size_t> seen;
  for (const LabelRow* row = parser.next(); row != nullptr; row = parser.next()) {
    // A line that is repeated is one object, as Ultralytics has it.
    if (row->kind != LabelRow::Kind::kFault && !seen.insert(hash_of(*row)).second) continue;
    put_instance(encoder, *row, size, task);
    ++count;
  }
  encoder.finish_list(list, count);
  encoder.finish_dict(record);
}

void encode_faulty_record(Encoder& encoder, const RecordHead& head, std::string_view fault) {
  const Encoder::OpenDict record = start_record(encoder, head);
  encoder.key("annotations");
  encoder.finish_list(encoder.start_list(), 0);
  put_text(encoder, "fault", fault);
  encoder.finish_dict(record);
}

}  // namespace onecopy::yolo
