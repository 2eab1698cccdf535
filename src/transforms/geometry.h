#pragma once

#include <array>
#include <optional>
#include <vector>

#include "image/mask.h"
#include "plan/axis.h"
#include "records/shapes.h"

namespace onecopy::pipeline {

// These steps keep rows and columns apart, so several add up to one pass over the pixels.
struct GeometryStep {
  enum Kind : uint8_t {
    kResize,  // to the size of `rect`
    kFlip,
    kReframe,     // `rect` becomes the image: a crop where it lies inside, and fill where it lies outside
    kCentreCrop,  // the same, and boxes whose centres it leaves out are dropped
    kPad,         // a kReframe that only adds fill, and so clips no label
    kVerticalFlip
  };
  Kind kind;
  image::Rect rect;
  image::Size before = {};
  // mmdetection's mixing scales labels by its factor, and not by what is left of it once sides are whole.
  std::optional<double> label_scale = {};
};

image::Point moved_by(const GeometryStep& step, image::Point point);

// A geometry lists the steps of one image. Pixels go through all of them at once. Labels go through one after
// another, in doubles, which gives the very numbers that the frameworks get.
class Geometry {
 public:
  // `follows_mmdet` is that of WantedLabels, and decides what map() and moved() do to a box.
  explicit Geometry(image::Size source = {1, 1}, bool follows_mmdet = false)
      : source_(source), x_(source.width), y_(source.height), follows_mmdet_(follows_mmdet) {}

  void add(GeometryStep step);

  [[nodiscard]] image::Size source() const { return source_; }
  [[nodiscard]] image::Size size() const { return {x_.length(), y_.length()}; }
  [[nodiscard]] const Axis& x() const { return x_; }
  [[nodiscard]] const Axis& y() const { return y_; }
  [[nodiscard]] const std::vector<GeometryStep>& steps() const { return steps_; }
  // Tells whether there was an odd number of flips, which turns a left hand into a right one.
  [[nodiscard]] bool is_mirrored() const { return x_.is_reversed() != y_.is_reversed(); }
  [[nodiscard]] bool crops() const;
  [[nodiscard]] image::Matrix matrix() const;

  // Returns where the point ends up, even outside the image.
  [[nodiscard]] image::Point moved(image::Point point) const;
  // These return what is left after the steps, or nothing if the crops leave nothing. Boxes are clipped to
  // the image, polygons only by crops.
  [[nodiscard]] std::optional<image::Point> map(image::Point point) const;
  [[nodiscard]] std::optional<Box> map(Box box) const;
  [[nodiscard]] image::Polygon map(image::Polygon polygon) const;
  // Maps a box as map() does, but only crops clip it.
  [[nodiscard]] std::optional<Box> moved(Box box) const;

 private:
  image::Size source_;
  Axis x_;
  Axis y_;
  std::vector<GeometryStep> steps_;
  bool follows_mmdet_;
};

// Returns a resize to these sides, cut to whole numbers. Throws for a side past the limit.
GeometryStep resize_step(double width, double height);

bool holds_centre(image::Rect rect, const Box& box);

}  // namespace onecopy::pipeline
