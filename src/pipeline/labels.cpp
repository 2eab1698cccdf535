#include "pipeline/labels.h"

#include <algorithm>

#include "image/kernels.h"

namespace onecopy::pipeline {
namespace {

using image::Interpolation;
using image::Mask;
using image::Polygon;

Segmentation segmentation_of(const Annotation& annotation, MaskForm form, std::optional<image::Size> size) {
  Segmentation found = annotation.read_segmentation(size);
  if (form == MaskForm::kPolygons && !found.runs.empty()) {
    annotation.place.refuse("segmentation", "polygons", std::string("run lengths"), "Pass masks=\"bits\".");
  }
  return found;
}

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
  bool paint(Segmentation segmentation, uint8_t* out) {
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
    for (const Polygon& polygon : mapped(std::move(segmentation.polygons), geometry_)) {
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
  const std::vector<uint32_t>& mirror = wanted.mirror_of(annotation.label);
  const std::vector<double> given = annotation.read_keypoints(mirror.size());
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

}  // namespace

void WantedLabels::check(const Annotation& annotation, std::optional<image::Size> size) const {
  if (masks != MaskForm::kNone) segmentation_of(annotation, masks, size);
  if (keypoint_count != 0) std::ignore = annotation.read_keypoints(mirror_of(annotation.label).size());
}

void Labels::make(const std::vector<Annotation>& annotations, const Geometry& geometry,
                  const WantedLabels& wanted, Interpolation interpolation, uint8_t* bits) {
  MaskPainter painter(geometry, interpolation);
  for (const Annotation& annotation : annotations) {
    const auto box = geometry.map(annotation.box);
    if (!box) {
      ++(Geometry(geometry.source()).map(annotation.box) ? cropped_out : empty_boxes);
      continue;
    }
    if (wanted.masks != MaskForm::kNone) {
      Segmentation segmentation = segmentation_of(annotation, wanted.masks, geometry.source());
      bool has_area = false;
      if (wanted.masks == MaskForm::kBits) {
        has_area = painter.paint(std::move(segmentation), bits + boxes.size() * geometry.size().pixels());
      } else if (auto left = mapped(std::move(segmentation.polygons), geometry); !left.empty()) {
        has_area = true;
        polygons.push_back(std::move(left));
      }
      if (!has_area) {
        ++(geometry.crops() ? cropped_out : empty_masks);
        continue;
      }
    }
    boxes.push_back({float((*box)[0]), float((*box)[1]), float((*box)[2]), float((*box)[3])});
    labels.push_back(annotation.label + wanted.first_label);
    crowds.push_back(annotation.is_crowd ? 1 : 0);
    if (wanted.keypoint_count != 0) add_keypoints(annotation, geometry, wanted, keypoints);
  }
}

}  // namespace onecopy::pipeline
