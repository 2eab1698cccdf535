#pragma once

#include <array>
#include <optional>
#include <vector>

#include "image/filter.h"
#include "image/mask.h"
#include "records/shapes.h"

namespace onecopy::pipeline {

// Every transform comes down to these.
struct Step {
  enum Kind : uint8_t {
    kResize,  // to the size of `rect`
    kFlip,
    kReframe,    // `rect` becomes the image: a crop where it lies inside, and fill where it lies outside
    kCentreCrop  // the same, and boxes whose centres it leaves out are dropped
  };
  Kind kind;
  image::Rect rect;
  image::Size before = {};
};

// What any steps add up to along one axis: a part of the source, one resize, and a part of the result.
class Axis {
 public:
  explicit Axis(int length)
      : stretch_(image::Stretch::of(length, length)),
        visible_{0, length},
        resized_(length),
        window_(visible_),
        shown_(visible_) {}

  void resize(int length);
  void flip() { reversed_ = !reversed_; }
  void reframe(image::Range range);

  [[nodiscard]] int length() const { return window_.size(); }
  // The source's pixels that no crop has cut off.
  [[nodiscard]] image::Range visible() const { return visible_; }
  // The output's pixels that are not sure to be fill.
  [[nodiscard]] image::Range picture() const;
  // For picture(), which must not be empty.
  [[nodiscard]] image::Filter filter(image::Interpolation interpolation) const;
  // Each output pixel's nearest in the source, as that library picks it. -1 for fill.
  [[nodiscard]] std::vector<int> nearest(image::Interpolation interpolation) const;

 private:
  // Between the output's pixels and the resized ones, either way round.
  [[nodiscard]] image::Range oriented(image::Range range) const {
    return reversed_ ? range.mirrored(length()) : range;
  }
  [[nodiscard]] image::Range resized_picture() const;

  // In the source's pixels.
  image::Stretch stretch_;
  image::Range visible_;
  // In resized pixels, as they are before any flip.
  int resized_;
  image::Range window_;  // the output
  image::Range shown_;   // what of it is not fill that came after the resize
  bool reversed_ = false;
};

// The steps of one image. Pixels go through all of them at once. Labels go through one after another,
// in doubles, which gives the very numbers that the frameworks get.
class Geometry {
 public:
  explicit Geometry(image::Size source = {1, 1}) : source_(source), x_(source.width), y_(source.height) {}

  void add(Step step);
  void resize(double width, double height);  // whole numbers
  void reframe(image::Rect rect) { add({Step::kReframe, rect}); }

  [[nodiscard]] image::Size source() const { return source_; }
  [[nodiscard]] image::Size size() const { return {x_.length(), y_.length()}; }
  [[nodiscard]] const Axis& x() const { return x_; }
  [[nodiscard]] const Axis& y() const { return y_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  [[nodiscard]] bool is_flipped() const;
  [[nodiscard]] bool crops() const;

  // Wherever it ends up.
  [[nodiscard]] image::Point moved(image::Point point) const;
  // Each is empty if the crops leave nothing. Boxes are clipped to the image, polygons only by crops.
  [[nodiscard]] std::optional<image::Point> map(image::Point point) const;
  [[nodiscard]] std::optional<Box> map(Box box) const;
  [[nodiscard]] image::Polygon map(image::Polygon polygon) const;

 private:
  image::Size source_;
  Axis x_;
  Axis y_;
  std::vector<Step> steps_;
};

bool holds_centre(image::Rect rect, const Box& box);

}  // namespace onecopy::pipeline
