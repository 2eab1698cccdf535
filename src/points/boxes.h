#pragma once

#include <array>
#include <cstdint>

namespace onecopy::points {

// The position is the middle of its bottom face, and the yaw is measured from +x towards +y. The arithmetic
// on boxes is in float32, step by step, as the frameworks' is.
struct Box {
  float x;
  float y;
  float z;
  float length;  // along its heading
  float width;
  float height;
  float yaw;
  float x_velocity;
  float y_velocity;
};

struct Instance {
  Box box;
  int64_t label;  // -1 for a class that is not listed
};

// This turns about the z axis, from +x towards +y.
struct Turn {
  static Turn by(double angle);
  [[nodiscard]] std::array<float, 2> operator()(float x, float y) const {
    return {x * cos - y * sin, x * sin + y * cos};
  }

  float cos = 1;
  float sin = 0;
};

// This is a box as seen from above.
class Footprint {
 public:
  using Corner = std::array<float, 2>;

  explicit Footprint(const Box& box);

  // Tells whether their edges cross, or one lies within the other. As in mmdetection3d, two that are the very
  // same do neither.
  [[nodiscard]] bool collides_with(const Footprint& other) const;
  [[nodiscard]] Corner low() const { return low_; }
  [[nodiscard]] Corner high() const { return high_; }

 private:
  [[nodiscard]] bool crosses(const Footprint& other) const;
  [[nodiscard]] bool encloses(const Footprint& other) const;

  std::array<Corner, 4> corners_{};  // clockwise
  Corner low_{};
  Corner high_{};
};

}  // namespace onecopy::points
