#include <nanobind/stl/array.h>
#include <nanobind/stl/map.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/pipeline/python_step.h"
#include "bindings/pipeline/sizes.h"
#include "transforms/colors.h"
#include "transforms/control.h"
#include "transforms/crops.h"
#include "transforms/mixing.h"
#include "transforms/policies.h"
#include "transforms/warps.h"

namespace onecopy::bindings {
namespace {

using namespace pipeline;
using image::Resample;
using image::Rgb;
using image::Size;

// A static method that makes a transform of its fields, in their order.
template <typename Kind, typename... Fields>
void bind_kind(nb::class_<Transform>& type, const char* name) {
  type.def_static(
      name, [](Fields... fields) { return Transform(Kind{std::move(fields)...}); },
      (static_cast<void>(sizeof(Fields)), nb::arg().none())...);
}

}  // namespace

void bind_transforms(nb::module_& module) {
  nb::enum_<Resample>(module, "Resample")
      .value("BILINEAR", Resample::kBilinear)
      .value("BICUBIC", Resample::kBicubic)
      .value("NEAREST", Resample::kNearest);
  nb::enum_<Rounding>(module, "Rounding")
      .value("DETECTRON2", Rounding::kDetectron2)
      .value("TORCHVISION", Rounding::kTorchvision)
      .value("DETR", Rounding::kDetr)
      .value("RF_DETR", Rounding::kRfDetr)
      .value("MMSEG", Rounding::kMmseg);
  nb::enum_<RandomAffine::Manner>(module, "AffineManner")
      .value("PLAIN", RandomAffine::kPlain)
      .value("ULTRALYTICS", RandomAffine::kUltralytics)
      .value("YOLOX", RandomAffine::kYolox)
      .value("ULTRALYTICS_BY_POINTS", RandomAffine::kUltralyticsByPoints)
      .value("ULTRALYTICS_BY_INNER_POINTS", RandomAffine::kUltralyticsByInnerPoints);
  nb::enum_<AugmentPolicy::Kind>(module, "Policy")
      .value("RAND_AUGMENT", AugmentPolicy::kRandAugment)
      .value("TRIVIAL_AUGMENT", AugmentPolicy::kTrivialAugment)
      .value("TIMM", AugmentPolicy::kTimm);

  using MaybeTransforms = std::optional<Transforms>;
  nb::class_<Transform> type(module, "Transform");
  type.def_prop_ro("is_fixed_resize", &Transform::is_fixed_resize);
  type.def_static("resize", [](Size low, Size high, bool keeps_ratio, Resample resample) {
    return Transform(Resize{{low, high}, keeps_ratio, resample});
  });
  bind_kind<ResizeShortestEdge, std::vector<int>, std::optional<int>, Rounding, Resample>(
      type, "resize_shortest_edge");
  bind_kind<ResizeLongestEdge, int, bool, Resample>(type, "resize_longest_edge");
  bind_kind<RandomResize, Size, Interval>(type, "random_resize");
  bind_kind<RandomRescale, Interval>(type, "random_rescale");
  bind_kind<BatchResize, std::vector<int>>(type, "batch_resize");
  bind_kind<Letterbox, Size, Rgb, bool, bool, Resample>(type, "letterbox");
  bind_kind<BatchLetterbox, int, int, Rgb>(type, "batch_letterbox");
  bind_kind<LargeScaleJitter, Size, Interval, Rgb>(type, "large_scale_jitter");
  bind_kind<ScaleInto, Size, Interval>(type, "scale_into");
  bind_kind<FixedSizeCrop, Size, std::optional<Rgb>>(type, "fixed_size_crop");
  bind_kind<FillUp, Size, bool, int, Rgb>(type, "fill_up");
  bind_kind<RelativeCrop, Interval, Interval>(type, "relative_crop");

  bind_kind<RandomCrop, Size, Size>(type, "random_crop");
  bind_kind<LeastSize, Size>(type, "least_size");
  bind_kind<RandomSizeCrop, int, int, bool>(type, "random_size_crop");
  bind_kind<BalancedCrop, Size, double>(type, "balanced_crop");
  bind_kind<CenterCrop, Size, Rgb>(type, "center_crop");
  bind_kind<RandomResizedCrop, Size, Interval, Interval, Resample>(type, "random_resized_crop");
  bind_kind<RandomIouCrop, std::vector<double>, double>(type, "random_iou_crop");
  bind_kind<BestIouCrop>(type, "best_iou_crop");
  bind_kind<RandomExpand, Interval, double, Rgb>(type, "random_expand");

  bind_kind<RandomFlip, double, bool>(type, "random_flip");
  bind_kind<RandomRotate90>(type, "random_rotate_90");
  bind_kind<RandomAffine, Interval, double, Interval, Interval, double, std::optional<Size>, Rgb, Resample,
            bool, RandomAffine::Manner>(type, "random_affine");

  bind_kind<Mosaic, Size, Interval, Rgb>(type, "mosaic");
  bind_kind<MixUp, std::optional<double>, MaybeTransforms, Rgb, bool>(type, "mix_up");
  bind_kind<CutMix, double, MaybeTransforms, Rgb>(type, "cut_mix");
  bind_kind<CutMix, double, MaybeTransforms, Rgb, bool>(type, "judging_cut_mix");
  bind_kind<CopyPaste, double, bool, MaybeTransforms, bool>(type, "copy_paste");

  bind_kind<PhotometricDistortion, double, Interval, Interval, double, bool>(type, "photometric_distortion");
  bind_kind<RandomHsv, double, double, double>(type, "random_hsv");
  bind_kind<AddToHsv, std::array<int, 3>>(type, "add_to_hsv");
  bind_kind<RandomLevels, Interval, Interval>(type, "random_levels");
  bind_kind<ColorJitter, std::array<Interval, 4>, Interval, bool>(type, "color_jitter");
  bind_kind<PermuteChannels, std::optional<std::array<int, 3>>>(type, "permute_channels");
  bind_kind<RandomErasing, Interval, Interval, std::optional<Rgb>, bool>(type, "random_erasing");
  bind_kind<AugmentPolicy, AugmentPolicy::Kind, int, double, double, Rgb, std::vector<Resample>, bool>(
      type, "augment_policy");
  bind_kind<AugmentPolicy, AugmentPolicy::Kind, int, double, double, Rgb, std::vector<Resample>, bool,
            decltype(AugmentPolicy::magnitudes)>(type, "listed_policy");

  bind_kind<RandomChoice, std::vector<Transforms>, std::vector<double>>(type, "random_choice");
  bind_kind<UntilBoxes, Transforms>(type, "until_boxes");
  bind_kind<Refusable, Transform, bool, bool, int>(type, "refusable");
  bind_kind<FilterBoxes, double>(type, "filter_boxes");
  bind_kind<PythonStep, uint64_t, bool>(type, "python_step");
}

}  // namespace onecopy::bindings
