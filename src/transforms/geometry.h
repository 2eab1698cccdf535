#pragma once

#include <array>
#include <optional>
#include <vector>

#include "image/filter.h"
#include "image/mask.h"
#include "records/shapes.h"

namespace onecopy::pipeline {

// The steps that keep rows and columns apart, and so add up to one pass over the pixels.
struct Step {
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

// What the steps add up to along one axis: a part of the source, one resize, and a part of the result.
class Axis {
 public:
  explicit Axis(int length)
      : stretch_(image::Stretch::of(length, length)),
        visible_{0, length},
        resized_(length),
        window_(visible_),
        shown_(visible_) {}

  // Output pixel i is the source at start + i * step, with pixel centres on whole numbers. Fill lies around
  // it.
  static Axis of_warp(int source_length, double start, double step, int length);

  // Only one call may change the length, since two resizes do not give the pixels of one.
  void resize(int length);
  void flip() { reversed_ = !reversed_; }
  void reframe(image::Range range);

  // For a source that is `by` times smaller, and starts `lacking` of today's pixels earlier.
  [[nodiscard]] Axis reduced(int by, int lacking) const;
  // For a source that has been resized already, if this resizes all of `source_length` to `length`.
  [[nodiscard]] std::optional<Axis> after_resize(int source_length, int length) const;

  [[nodiscard]] double scale() const { return stretch_.scale; }
  [[nodiscard]] int length() const { return window_.size(); }
  // The source's pixels that no crop has cut off.
  [[nodiscard]] image::Range visible() const { return visible_; }
  // The output's pixels that are not sure to be fill.
  [[nodiscard]] image::Range picture(image::Resample resample) const;
  // For picture(), which must not be empty.
  [[nodiscard]] image::Filter filter(image::Interpolation interpolation, image::Resample resample,
                                     bool reversed) const;
  // The source's pixels that picture() is a copy of, unless it is scaled.
  [[nodiscard]] std::optional<image::Range> copied(image::Resample resample) const;
  [[nodiscard]] bool is_reversed() const { return reversed_; }
  // Each output pixel's nearest in the source, as that library picks it. -1 for fill.
  [[nodiscard]] std::vector<int> nearest(image::Interpolation interpolation,
                                         image::Resample resample = image::Resample::kNearest) const;

 private:
  // Between the output's pixels and the resized ones, either way round.
  [[nodiscard]] image::Range oriented(image::Range range) const {
    return reversed_ ? range.mirrored(length()) : range;
  }
  [[nodiscard]] image::Range resized_picture(image::Resample resample) const;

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

  [[nodiscard]] image::Size source() const { return source_; }
  [[nodiscard]] image::Size size() const { return {x_.length(), y_.length()}; }
  [[nodiscard]] const Axis& x() const { return x_; }
  [[nodiscard]] const Axis& y() const { return y_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  // By an odd number of flips, which turns a left hand into a right one.
  [[nodiscard]] bool is_mirrored() const { return x_.is_reversed() != y_.is_reversed(); }
  [[nodiscard]] bool crops() const;
  [[nodiscard]] image::Matrix matrix() const;

  // Wherever it ends up.
  [[nodiscard]] image::Point moved(image::Point point) const;
  // Each is empty if the crops leave nothing. Boxes are clipped to the image, polygons only by crops.
  [[nodiscard]] std::optional<image::Point> map(image::Point point) const;
  [[nodiscard]] std::optional<Box> map(Box box) const;
  [[nodiscard]] image::Polygon map(image::Polygon polygon) const;
  // The same, but only crops clip it.
  [[nodiscard]] std::optional<Box> moved(Box box) const;

 private:
  image::Size source_;
  Axis x_;
  Axis y_;
  std::vector<Step> steps_;
};

// To sides that are whole numbers. Throws for one past the limit.
Step resize_step(double width, double height);

bool holds_centre(image::Rect rect, const Box& box);

}  // namespace onecopy::pipeline
