#include "render/labels.h"

#include "render/masks.h"
#include "transforms/polygons.h"

namespace onecopy::pipeline {

void Labels::make(Picture& picture, Workspace& workspace, const MaskMemory& memory) {
  const WantedLabels& wanted = picture.conventions().wanted;
  if (wanted.follows_detectron2) picture.flatten();  // which moves the labels by its rules
  if (wanted.masks == MaskForm::kOverlap) {
    picture.flatten();
    paint_instance_map(picture, workspace, memory.instance_map, memory.map_stride);
  }
  const Geometry& geometry = picture.geometry();
  size_t& lost =
      geometry.crops() || picture.is_flattened() ? picture.losses.cropped_out : picture.losses.too_small;
  MaskPainter painter(picture, workspace);
  for (Instance& instance : picture.instances) {
    // The instance map has numbered them all.
    if (wanted.masks != MaskForm::kOverlap && !geometry.map(instance.box)) {
      ++lost;
      continue;
    }
    bool has_mask = true;
    if (wanted.masks == MaskForm::kBits) {
      const auto [width, height] = picture.size();
      uint8_t* out = memory.bits + boxes.size() * height * mask_row_bytes(width, memory.is_packed);
      has_mask = memory.is_packed ? painter.paint_packed(instance, out) : painter.paint(instance, out);
    }
    if (wanted.masks == MaskForm::kPolygons) {
      has_mask = std::ranges::any_of(instance.polygons,
                                     [&](const image::Polygon& each) { return !geometry.map(each).empty(); });
    }
    if (!has_mask && !wanted.follows_mmdet) {
      ++(picture.is_flattened() || covers_a_pixel(instance, geometry.source()) ? lost
                                                                               : picture.losses.empty_masks);
      continue;
    }
    if (wanted.masks == MaskForm::kBits && wanted.outline_points == 0) instance.polygons.clear();
    instance.follow(geometry, wanted);
    add(instance, picture.size(), wanted);
  }
}

void Labels::add(Instance& instance, image::Size size, const WantedLabels& wanted) {
  const Box box =
      wanted.follows_mmdet ? instance.box : clipped(instance.box, image::Rect::of(size)).value_or(Box{});
  boxes.push_back({float(box[0]), float(box[1]), float(box[2]), float(box[3])});
  labels.push_back(instance.label + wanted.first_label);
  crowds.push_back(instance.is_crowd ? 1 : 0);
  // A keypoint that is not labelled, or has left the image, is three zeros.
  instance.keypoints.resize(wanted.keypoint_count);
  for (const Keypoint& given : instance.keypoints) {
    const Keypoint keypoint = given.visibility != 0 ? given : Keypoint{};
    keypoints.insert(keypoints.end(),
                     {float(keypoint.at[0]), float(keypoint.at[1]), float(keypoint.visibility)});
  }
  if (wanted.oriented_boxes) {
    for (const auto [x, y] : instance.is_outlined_box(wanted) ? smallest_rectangle(instance.polygons[0])
                                                              : instance.oriented_box.value_or(Corners{}))
      oriented_boxes.insert(oriented_boxes.end(), {float(x), float(y)});
  }
  if (wanted.masks == MaskForm::kPolygons) polygons.push_back(std::move(instance.polygons));
}

}  // namespace onecopy::pipeline
