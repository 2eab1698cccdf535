#include "bindings/pipeline/python_step.h"

#include "bindings/arrays.h"
#include "bindings/gil.h"
#include "bindings/pipeline/batches.h"
#include "bindings/python_calls.h"
#include "render/labels.h"
#include "transforms/polygons.h"

namespace onecopy::bindings {
namespace {

using namespace pipeline;
using Pixels = std::shared_ptr<image::Image>;
template <typename T>
using Given = nb::ndarray<const T, nb::c_contig>;

// All that takes long is made before the GIL is taken.
struct Rendered {
  Pixels image;
  Pixels label_map;
  std::vector<uint8_t> masks;
  Labels labels;
};

Rendered rendered(const Picture& picture, bool with_labels, SampleContext& context) {
  const image::Size size = picture.size();
  const auto whole = image::Rect::of(size);
  const WantedLabels& wanted = picture.conventions().wanted;
  Rendered made{context.render(*picture.image, whole), nullptr, {}, {}};
  if (!with_labels) return made;
  if (picture.label_map) made.label_map = context.render(*picture.label_map, whole);
  for (Instance instance : picture.instances) {
    if (wanted.masks == MaskForm::kBits || wanted.masks == MaskForm::kOverlap) {
      const LayerPtr mask = picture.mask_of(instance);
      const Pixels bits = context.render(mask ? *mask : Layer{size, 1, FromShapes{}}, whole);
      made.masks.insert(made.masks.end(), bits->row(0), bits->row(size.height));
    }
    made.labels.add(instance, size, wanted);
  }
  return made;
}

nb::dict to_fields(Rendered& made, const Picture& picture, bool with_labels) {
  const WantedLabels& wanted = picture.conventions().wanted;
  const auto width = size_t(picture.size().width);
  const auto height = size_t(picture.size().height);
  nb::dict fields;
  fields["image"] = array_over(made.image->row(0), {height, width, 3}, made.image);
  if (!with_labels) return fields;
  if (made.label_map)
    fields["label_map"] = array_over(made.label_map->row(0), {height, width}, made.label_map);
  if (!picture.labels.empty()) fields["label"] = picture.main_label() + wanted.first_label;
  if (wanted.masks == MaskForm::kBits || wanted.masks == MaskForm::kOverlap)
    fields["masks"] = array_of<bool>(std::move(made.masks), {picture.instances.size(), height, width});
  fields.update(arrays_of(made.labels, wanted));
  return fields;
}

LayerPtr copied_layer(const uint8_t* data, image::Size size, int channels) {
  const auto pixels = std::make_shared<image::Image>();
  pixels->resize(size, channels);
  std::memcpy(pixels->row(0), data, pixels->bytes());
  return layer_of(pixels);
}

template <typename T>
const T* data_of(const nb::dict& fields, const char* name) {
  return fields.contains(name) ? nb::cast<Given<T>>(fields[name], false).data() : nullptr;
}

image::Point point_at(const double* numbers) { return {numbers[0], numbers[1]}; }

std::vector<image::Polygon> polygons_of(nb::handle lists) {
  std::vector<image::Polygon> polygons;
  for (const nb::handle each : lists) {
    const auto numbers = nb::cast<Given<double>>(each, false);
    image::Polygon& polygon = polygons.emplace_back(numbers.size() / 2);
    for (size_t i = 0; i < polygon.size(); ++i) polygon[i] = point_at(numbers.data() + 2 * i);
  }
  return polygons;
}

// Python has checked every shape and value.
std::vector<Instance> instances_of(const nb::dict& fields, image::Size size, const WantedLabels& wanted) {
  const auto* boxes = data_of<double>(fields, "boxes");
  const auto* labels = data_of<int64_t>(fields, "labels");
  const auto* crowds = data_of<uint8_t>(fields, "crowds");
  const auto* masks = data_of<uint8_t>(fields, "masks");
  const auto* keypoints = data_of<double>(fields, "keypoints");
  const auto* corners = data_of<double>(fields, "oriented_boxes");
  std::vector<Instance> instances(nb::len(nb::object(fields["labels"])));
  for (size_t i = 0; i < instances.size(); ++i) {
    Instance& instance = instances[i];
    std::copy_n(boxes + 4 * i, 4, instance.box.begin());
    instance.label = uint32_t(labels[i] - wanted.first_label);
    instance.is_crowd = crowds != nullptr && crowds[i] != 0;
    if (masks != nullptr) instance.mask = copied_layer(masks + i * size.pixels(), size, 1);
    if (fields.contains("polygons")) instance.polygons = polygons_of(fields["polygons"][i]);
    for (size_t k = 0; k < wanted.keypoint_count; ++k, keypoints += 3)
      instance.keypoints.push_back({point_at(keypoints), keypoints[2]});
    if (corners == nullptr) continue;
    for (image::Point& corner : instance.oriented_box.emplace())
      corner = point_at(std::exchange(corners, corners + 2));
  }
  return instances;
}

void take_fields(const nb::dict& fields, const Rendered& given, bool with_labels, Picture& picture) {
  const WantedLabels& wanted = picture.conventions().wanted;
  const auto image = nb::cast<Given<uint8_t>>(fields["image"], false);
  const image::Size size{int(image.shape(1)), int(image.shape(0))};
  const bool is_in_place = image.data() == given.image->row(0) && size == picture.size();
  picture.replace_image(is_in_place ? layer_of(given.image) : copied_layer(image.data(), size, 3));
  if (!with_labels) return;
  image::Matrix moved;
  std::copy_n(data_of<double>(fields, "matrix"), moved.m.size(), moved.m.begin());
  picture.note_moved(moved);
  if (picture.label_map) picture.label_map = copied_layer(data_of<uint8_t>(fields, "label_map"), size, 1);
  if (!picture.labels.empty()) {
    const int64_t label = nb::cast<int64_t>(fields["label"]) - wanted.first_label;
    if (label != picture.main_label()) picture.labels = {{label, 1}};
  }
  picture.instances = instances_of(fields, size, wanted);
  picture.keep_if([&](const Instance& each) { return !is_empty_within(each.box, size); },
                  picture.losses.cropped_out);
}

}  // namespace

void PythonStep::apply(ParamSampler& sampler) const {
  const uint64_t seed = sampler.random.next();
  for (Picture& picture : sampler.pictures) {
    picture.flatten();
    Rendered made = rendered(picture, sees_labels, sampler.context);
    run_with_gil(Fault::kBadInput, [&] {
      const nb::object fields =
          call_python(python_function("onecopy.vision._transforms.functions", "call"), nb::int_(number),
                      to_fields(made, picture, sees_labels), nb::int_(picture.row),
                      nb::int_(sampler.context.epoch()), nb::int_(seed));
      take_fields(nb::cast<nb::dict>(fields), made, sees_labels, picture);
    });
  }
}

}  // namespace onecopy::bindings
