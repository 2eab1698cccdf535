#include "plan/axis.h"

#include <algorithm>
#include <cmath>

#include "os/error.h"

namespace onecopy::pipeline {
namespace {

using image::Range;

// No pixels are made between transforms, so an image may be larger there than at the end.
constexpr double kMaxLength = 1 << 24;

// Returns the whole pixels that a span touches. The slack is for ends that rounding has moved.
Range covering(double begin, double end) {
  constexpr double kSlack = 1e-6;
  const auto first = int(std::floor(begin + kSlack));
  return {first, std::max(first + 1, int(std::ceil(end - kSlack)))};
}

}  // namespace

void check_side_length(double length) {
  if (length > kMaxLength) {
    fail(Fault::kBadImage, "the transforms make a side of ", int64_t(length), " pixels, past the limit of ",
         image::kMaxSide, " (set max_size, or expand less)");
  }
}

Axis Axis::of_warp(int input_length, double start, double step, int length) {
  Axis axis(length);
  constexpr int kFill = 3;  // past a cubic's reach
  axis.stretch_ = {start + 0.5 - 0.5 * step, step, {-kFill, input_length + kFill}};
  axis.visible_ = {0, input_length};
  return axis;
}

void Axis::resize(int length, bool keeps_order) {
  if (length == window_.size()) return;
  was_reversed_first_ = keeps_order && reversed_;
  visible_ = shown_.size() == 0 ? Range{} : visible_.within(shown_);
  stretch_ = {double(window_.begin), double(window_.size()) / length, window_};
  resized_ = length;
  window_ = shown_ = {0, length};
}

void Axis::reframe(Range range) {
  window_ = oriented(range).moved(window_.begin);
  shown_ = shown_.within(window_);
  check_side_length(std::abs(window_.begin) + window_.size());
  check_side_length(std::abs(stretch_.origin + window_.begin * stretch_.scale) +
                    window_.size() * stretch_.scale);
}

Axis Axis::reduced(int by, int lacking) const {
  const auto in_reduced = [&](Range range) {
    return range.size() == 0 ? Range{}
                             : covering(double(range.begin + lacking) / by, double(range.end + lacking) / by);
  };
  Axis axis = *this;
  axis.stretch_ = {(stretch_.origin + lacking) / by, stretch_.scale / by, in_reduced(stretch_.inputs)};
  axis.visible_ = in_reduced(visible_);
  return axis;
}

std::optional<Axis> Axis::after_resize(int input_length, int length) const {
  const auto whole = image::Stretch::of(input_length, length);
  const bool is_same =
      stretch_.origin == 0 && stretch_.scale == whole.scale && stretch_.inputs == whole.inputs;
  if (!is_same || resized_ != length || visible_ != whole.inputs) return std::nullopt;
  Axis axis = *this;
  axis.stretch_ = image::Stretch::of(length, length);
  axis.visible_ = {0, length};
  return axis;
}

Range Axis::covered_before_flip(image::Resample resample) const {
  if (visible_.size() == 0) return shown_.within({window_.begin, window_.begin});
  // Farther than this from what is visible, a filter finds only fill.
  const double reach = std::max(stretch_.scale, 1.0) * (resample == image::Resample::kBicubic ? 2 : 1);
  const auto in_resized = [&](double input) {
    return std::clamp<double>((input - stretch_.origin) / stretch_.scale, 0, resized_);
  };
  return covering(in_resized(visible_.begin - reach), in_resized(visible_.end + reach)).within(shown_);
}

Range Axis::covered(image::Resample resample) const {
  return oriented(covered_before_flip(resample).moved(-window_.begin));
}

image::Filter Axis::filter(image::Interpolation interpolation, image::Resample resample,
                           bool reversed) const {
  return {stretch_, covered_before_flip(resample), reversed, interpolation, resample};
}

std::optional<Range> Axis::copied(image::Resample resample) const {
  if (stretch_.scale != 1 || stretch_.origin != std::floor(stretch_.origin)) return std::nullopt;
  return covered_before_flip(resample).moved(int(stretch_.origin));
}

std::vector<int> Axis::nearest(image::Interpolation interpolation, image::Resample resample) const {
  std::vector<int> inputs(length(), -1);
  // These are the libraries' own steps, since the last bit decides where a centre falls between two pixels.
  const double extent = std::round(stretch_.scale * resized_ * 0x1p16) * 0x1p-16;
  const double inverse = 1 / (resized_ / extent);
  double centre = stretch_.scale * 0.5;
  for (int i = 0; i < shown_.end; ++i, centre += stretch_.scale) {
    if (i < shown_.begin) continue;
    double offset = interpolation == image::Interpolation::kPillow ? centre : i * inverse;
    if (was_reversed_first_) offset = extent - 1 - std::floor((resized_ - 1 - i) * inverse);
    if (resample == image::Resample::kTorchNearest) offset = float(i) * (float(extent) / float(resized_));
    const double whole = std::floor(stretch_.origin);
    const auto input = int(whole + std::floor(stretch_.origin - whole + offset));
    if (visible_.contains(input)) inputs[i - window_.begin] = input;
  }
  if (reversed_) std::ranges::reverse(inputs);
  return inputs;
}

}  // namespace onecopy::pipeline
