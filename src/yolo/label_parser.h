#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace onecopy::yolo {

inline constexpr int64_t kMaxClasses = 100'000;

// A YAML's kpt_shape. No points for a set without keypoints.
struct KeypointShape {
  size_t points = 0;
  size_t values = 3;  // for each point: x, y and perhaps a visibility
};

struct LabelRow {
  enum class Kind : uint8_t { kBox, kPose, kPolygon, kFault };

  size_t line = 0;  // from 1
  Kind kind = Kind::kFault;
  int64_t class_id = 0;
  std::vector<double> values;  // the fields after the class, all finite
  std::string fault;           // the problem and the fix, in ASCII

  [[nodiscard]] bool has_four_corners() const { return kind == Kind::kPolygon && values.size() == 8; }
};

// Reads the rows of one label file. The text must outlive it.
class LabelParser {
 public:
  LabelParser(std::string_view text, KeypointShape keypoints);

  // The next line that is not blank, or null. Valid until the next call.
  const LabelRow* next();

 private:
  bool next_field(std::string_view& field);
  void skip_line_end();
  void read_field(std::string_view field, size_t position);
  void classify();
  void require_fractions(std::span<const double> values);

  std::string_view rest_;
  KeypointShape keypoints_;
  LabelRow row_;
};

}  // namespace onecopy::yolo
