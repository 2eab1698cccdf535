#pragma once

#include <functional>

#include "plan/sample_plan.h"
#include "transforms/instance.h"

namespace onecopy::pipeline {

// These settings hold for every picture of a recipe.
struct Conventions {
  WantedLabels wanted;
  image::Interpolation interpolation = image::Interpolation::kPillow;
};

// These count the instances that were left out. The first two kinds have no area in the file, and the others
// lost it in the transforms.
struct Losses {
  size_t empty_boxes = 0;
  size_t empty_masks = 0;
  size_t cropped_out = 0;
  size_t too_small = 0;
};

// This labels the whole image. Mixing gives a picture several.
struct WeightedLabel {
  int64_t label;
  double weight;
};

// A picture is an image and its labels, on their way through the transforms. No pixel moves here: the layers
// only say how.
//
// One resize and the flips, crops and padding around it gather in `geometry()`, so that they cost one pass.
// Any other step first calls flatten(). The layers and the instances are as they were before that geometry.
class Picture {
 public:
  Picture(const Conventions& conventions, LayerPtr leaf)
      : image(std::move(leaf)),
        conventions_(&conventions),
        geometry_(image->size, conventions.wanted.follows_mmdet),
        original_size_(image->size) {}

  [[nodiscard]] image::Size size() const { return geometry_.size(); }
  [[nodiscard]] image::Size original_size() const { return original_size_; }
  [[nodiscard]] const Geometry& geometry() const { return geometry_; }
  [[nodiscard]] const Conventions& conventions() const { return *conventions_; }
  [[nodiscard]] bool is_flattened() const { return is_flattened_; }
  // Returns the heaviest of `labels`, of which there must be one.
  [[nodiscard]] int64_t main_label() const {
    return std::ranges::max(labels, {}, &WeightedLabel::weight).label;
  }
  // Returns the map from the file's coordinates to the picture's. It has NaNs after a step that does not say
  // how it moves pixels.
  [[nodiscard]] image::Matrix matrix() const;
  // Returns the distortion that is left for the write into the batch, where floats keep it unclipped.
  [[nodiscard]] const std::optional<image::Distortion>& distortion() const { return distortion_; }
  // Returns where the instances are now, clipped. Those that are lost are left out.
  [[nodiscard]] std::vector<Box> boxes() const;
  // Returns the plan of its pixels as they are now.
  [[nodiscard]] SamplePlan plan() const;
  // These return the image, or one of its labels' layers, under the geometry.
  [[nodiscard]] Resampled resampled_image() const;
  [[nodiscard]] Resampled resampled(LayerPtr labels, uint8_t fill) const;
  // Returns the instance's mask, or a layer of its polygons, or null if it has neither.
  [[nodiscard]] LayerPtr mask_of(const Instance& instance) const;

  void resize(const GeometryStep& step, image::Resample resample);
  void flip(GeometryStep::Kind kind);
  void reframe(const GeometryStep& step, std::optional<image::Rgb> fill = std::nullopt);
  // Makes `image` the picture as it is now, in 8 bits.
  void flatten();
  // Marks a source that has only had a fixed resize, so that the pixel cache may keep the result.
  void mark_fixed_size();

  // `matrix` is for the labels, which are not clipped.
  void warp(const image::Matrix& matrix, const image::Warp& warp, image::Size size);
  void transpose();
  void recolor(const image::ColorChange& change);
  void distort(const image::Distortion& distortion);
  // Puts the picture at `place` on a canvas of `size`, and clips its labels to that canvas.
  void place(image::Rect place, image::Size size, image::Rgb fill);
  // Replaces the image of a flattened picture. The caller moves the labels.
  void replace_image(LayerPtr layer);
  // Records how the caller has moved a flattened picture's pixels.
  void note_moved(const image::Matrix& matrix) { earlier_ = matrix * earlier_; }

  // Drops the instances for which `keeps` is false, and adds their number to `count`.
  void keep_if(const std::function<bool(Instance&)>& keeps, size_t& count);

  uint32_t row = 0;  // among all the recipe's records
  LayerPtr image;
  LayerPtr label_map;
  std::vector<Instance> instances;
  std::vector<WeightedLabel> labels;
  Losses losses;
  // The frameworks' metadata needs the factors of the latest resize, and whether any step flipped it.
  std::array<double, 2> latest_scale{1, 1};
  bool was_flipped = false;
  // RF-DETR's areas depend on whether a RandomSizeCrop ran, even one that kept the whole image.
  bool was_size_cropped = false;

  std::vector<Erasure> erasures;  // of the finished image

 private:
  // Replaces the label map and each mask. `change` is given a layer and its fill, and gives the new content.
  template <typename Change>
  void change_label_layers(image::Size size, Change change);
  void move_labels(const image::Matrix& matrix);
  // Gives each instance a mask in place of its polygons, drawn before the geometry.
  void draw_masks();
  void flatten_geometry();
  // Turns a distortion that was waiting for the write into a layer.
  void flatten_distortion();
  // Flattens the geometry because it has no room for another resize or fill.
  void start_pass();

  const Conventions* conventions_;
  Geometry geometry_;
  std::optional<image::Resample> resample_;  // of the geometry
  std::optional<image::Rgb> fill_;
  std::optional<image::Distortion> distortion_;
  bool distorts_fill_ = false;  // whether the geometry's fill came before that distortion
  image::Size original_size_;
  image::Matrix earlier_;  // before the geometry
  bool is_flattened_ = false;
};

}  // namespace onecopy::pipeline
