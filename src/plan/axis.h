#pragma once

#include <optional>
#include <vector>

#include "image/filter.h"

namespace onecopy::pipeline {

// Throws an Error for a side that is too long even between two transforms, where no pixels are made.
void check_side_length(double length);

// Along one axis, a resize and the flips, crops and padding around it add up to three things: a part of the
// input, one resize, and a part of the result. An Axis holds those three.
class Axis {
 public:
  explicit Axis(int length)
      : stretch_(image::Stretch::of(length, length)),
        visible_{0, length},
        resized_(length),
        window_(visible_),
        shown_(visible_) {}

  // Makes the axis whose output pixel i is the input at start + i * step. Pixel centres lie on whole numbers,
  // and fill surrounds the input.
  static Axis of_warp(int input_length, double start, double step, int length);

  // Only one call may change the length, since two resizes do not give the pixels of one.
  // OpenCV's nearest pixel is not symmetric. With `keeps_order` nearest() follows a flip that came first, and
  // otherwise it takes every flip for a later one.
  void resize(int length, bool keeps_order = false);
  void flip() { reversed_ = !reversed_; }
  // Makes `range` the output. It crops where it lies inside, and adds fill where it lies outside.
  void reframe(image::Range range);

  // Returns this axis for an input that is `by` times smaller, and that starts `lacking` full-size pixels
  // earlier.
  [[nodiscard]] Axis reduced(int by, int lacking) const;
  // If this axis resizes all of `input_length` to `length`, returns what is left to do after that resize.
  [[nodiscard]] std::optional<Axis> after_resize(int input_length, int length) const;

  [[nodiscard]] double scale() const { return stretch_.scale; }
  [[nodiscard]] int length() const { return window_.size(); }
  [[nodiscard]] bool is_reversed() const { return reversed_; }
  // Returns the input's pixels that no crop has cut off.
  [[nodiscard]] image::Range visible() const { return visible_; }
  // Returns the output's pixels that the input may reach. All others are fill.
  [[nodiscard]] image::Range covered(image::Resample resample) const;
  // Returns the weights that make covered(), which must not be empty.
  [[nodiscard]] image::Filter filter(image::Interpolation interpolation, image::Resample resample,
                                     bool reversed) const;
  // Returns the input's pixels of which covered() is a copy, or nothing if the axis scales.
  [[nodiscard]] std::optional<image::Range> copied(image::Resample resample) const;
  // Returns for each output pixel its nearest in the input, as that library picks it, or -1 for fill.
  [[nodiscard]] std::vector<int> nearest(image::Interpolation interpolation,
                                         image::Resample resample = image::Resample::kNearest) const;

 private:
  // Converts between the output's pixels and the resized ones, in either direction.
  [[nodiscard]] image::Range oriented(image::Range range) const {
    return reversed_ ? range.mirrored(length()) : range;
  }
  [[nodiscard]] image::Range covered_before_flip(image::Resample resample) const;

  // These two count the input's pixels.
  image::Stretch stretch_;
  image::Range visible_;
  // These three count resized pixels, as they lie before any flip.
  int resized_;
  image::Range window_;  // the output
  image::Range shown_;   // the output, without the fill that was added after the resize
  bool reversed_ = false;
  bool was_reversed_first_ = false;
};

}  // namespace onecopy::pipeline
