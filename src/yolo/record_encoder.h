#pragma once

#include <cstdint>
#include <string_view>

#include "image/image.h"
#include "store/encoder.h"
#include "yolo/label_parser.h"

namespace onecopy::yolo {

// What is known of a whole split, and decides how its rows are read.
struct Task {
  KeypointShape keypoints;
  bool has_oriented_boxes = false;
};

struct RecordHead {
  int64_t id;
  std::string_view file_name;
  std::string_view source;  // empty without a label file
};

// Each adds one row: a canonical record, with coordinates to 0.0001 pixels.
void encode_record(store::Encoder& encoder, const RecordHead& head, image::Size size, std::string_view labels,
                   const Task& task);
void encode_faulty_record(store::Encoder& encoder, const RecordHead& head, std::string_view fault);

}  // namespace onecopy::yolo
