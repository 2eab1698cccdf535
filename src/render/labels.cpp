#include "render/labels.h"

#include <algorithm>

#include "image/kernels.h"

namespace onecopy::pipeline {
namespace {

using image::Interpolation;
using image::Mask;
using image::Polygon;

std::vector<Polygon> mapped(std::vector<Polygon> polygons, const Geometry& geometry) {
  for (Polygon& polygon : polygons) polygon = geometry.map(std::move(polygon));
  std::erase(polygons, Polygon());
  return polygons;
}

// Polygons are drawn after the transforms, as in detectron2. With OpenCV's interpolation they are drawn
// before, and resized like runs, as in mmdetection.
class MaskPainter {
 public:
  MaskPainter(const Geometry& geometry, Interpolation interpolation)
      : geometry_(geometry), interpolation_(interpolation) {}

  // False if the mask is empty.
  bool paint(const Segmentation& segmentation, uint8_t* out) {
    const image::Size size = geometry_.size();
    image::kernels().clear(out, size.pixels());
    if (!segmentation.runs.empty())
      return resample(Mask::of_runs(segmentation.runs, geometry_.source()), out);
    bool any = false;
    if (interpolation_ == Interpolation::kOpenCv) {
      for (const Polygon& polygon : segmentation.polygons)
        any |= resample(Mask::of_polygon(polygon, geometry_.source()), out);
      return any;
    }
    for (const Polygon& polygon : mapped(segmentation.polygons, geometry_)) {
      any |= Mask::of_polygon(polygon, size).add_to(out, size.width);
    }
    return any;
  }

 private:
  bool resample(const Mask& mask, uint8_t* out) {
    if (columns_.empty()) {
      columns_ = geometry_.x().nearest(interpolation_);
      rows_ = geometry_.y().nearest(interpolation_);
    }
    return mask.add_to(out, columns_, rows_);
  }

  const Geometry& geometry_;
  Interpolation interpolation_;
  std::vector<int> columns_;
  std::vector<int> rows_;
};

// One that is not labelled, or has left the image, is three zeros.
void add_keypoints(const Annotation& annotation, const Geometry& geometry, const WantedLabels& wanted,
                   std::vector<float>& all) {
  const auto mirror = wanted.mirror_of(annotation.label.value_or(0));
  const std::vector<double>& given = annotation.keypoints;
  const size_t start = all.size();
  all.resize(start + 3 * wanted.keypoint_count);
  for (size_t i = 0; i < given.size() / 3; ++i) {
    const auto point = geometry.map(
        image::Point{given[3 * i] + wanted.keypoint_shift, given[3 * i + 1] + wanted.keypoint_shift});
    if (!point || given[3 * i + 2] == 0) continue;
    std::ranges::copy(std::array{float((*point)[0]), float((*point)[1]), float(given[3 * i + 2])},
                      &all[start + 3 * (geometry.is_flipped() ? mirror[i] : i)]);
  }
}

// Its corners are not clipped, since that would change its shape.
void add_oriented_box(const Corners& corners, const Geometry& geometry, std::vector<float>& all) {
  for (const image::Point& corner : corners) {
    const auto [x, y] = geometry.moved(corner);
    all.insert(all.end(), {float(x), float(y)});
  }
}

}  // namespace

void Labels::make(const std::vector<Annotation>& annotations, const Geometry& geometry,
                  const WantedLabels& wanted, Interpolation interpolation, uint8_t* bits) {
  MaskPainter painter(geometry, interpolation);
  const auto add_mask = [&](const Segmentation& mask) {
    if (wanted.masks == MaskForm::kBits)
      return painter.paint(mask, bits + boxes.size() * geometry.size().pixels());
    std::vector<Polygon> left = mapped(mask.polygons, geometry);
    if (left.empty()) return false;
    polygons.push_back(std::move(left));
    return true;
  };
  for (const Annotation& annotation : annotations) {
    const Box given = annotation.box.value_or(Box{});
    const auto box = geometry.map(given);
    if (!box) {
      size_t& count = is_empty_within(given, geometry.source()) ? empty_boxes : count_of_lost(geometry);
      ++count;
      continue;
    }
    if (wanted.masks != MaskForm::kNone && !add_mask(annotation.segmentation)) {
      size_t& count =
          annotation.segmentation.covers_a_pixel(geometry.source()) ? count_of_lost(geometry) : empty_masks;
      ++count;
      continue;
    }
    boxes.push_back({float((*box)[0]), float((*box)[1]), float((*box)[2]), float((*box)[3])});
    labels.push_back(annotation.label.value_or(0) + wanted.first_label);
    crowds.push_back(annotation.is_crowd ? 1 : 0);
    if (wanted.keypoint_count != 0) add_keypoints(annotation, geometry, wanted, keypoints);
    if (wanted.oriented_boxes)
      add_oriented_box(annotation.oriented_box.value_or(Corners{}), geometry, oriented_boxes);
  }
}

}  // namespace onecopy::pipeline
