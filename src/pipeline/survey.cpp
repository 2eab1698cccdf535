#include "pipeline/survey.h"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "os/error.h"

namespace onecopy::pipeline {
namespace {

// Checks a COCO file's two lists against each other. The annotations are read in their own order,
// which is several times quicker than image by image.
void check_lists(const Source& source, const WantedLabels& wanted, const std::vector<image::Size>& sizes,
                 std::vector<bool>& is_annotated, Survey& found) {
  const RecordsById images(source.store(), source.tables().images, "id");
  std::vector<uint32_t> scratch;
  for (size_t row = 0; row < source.size(); ++row) {
    const store::Value id = source.image_id(row);
    const auto rows = images.find(id, scratch);
    if (!rows.empty() && rows[0] != row && source.image(rows[0]).file_name != source.image(row).file_name) {
      fail(Fault::kBadInput, source.name(), ": $.images[", rows[0], "] and $.images[", row,
           "] are different files with the id ", id.describe(),
           ", so their annotations cannot be told apart. Give each image its own id.");
    }
  }
  const auto& annotations = source.annotation_list();
  for (size_t row = 0; annotations && row < annotations->size(); ++row) {
    const store::Value record = annotations->at(row);
    const Place place = source.place_of_annotation(row);
    const auto rows = images.find(
        checked_id(members_of(record, "image_id")[0], place, "image_id", "Give the id of its image."),
        scratch);
    if (rows.empty() && found.orphans++ == 0) found.first_orphan = row;
    const auto annotation = source.annotation(record, place, wanted.crowds);
    for (const uint32_t image : annotation ? rows : std::span<const uint32_t>()) {
      const image::Size size = sizes[image];
      // NOLINTBEGIN(bugprone-unchecked-optional-access): without it there are no rounds
      wanted.check(*annotation, size.pixels() == 0 ? std::nullopt : std::optional(size));
      if (!annotation->is_crowd) is_annotated[image] = true;
      // NOLINTEND(bugprone-unchecked-optional-access)
    }
  }
}

// LVIS's rule: a category in a share f of the images is seen sqrt(threshold / f) times as often, and an
// image as often as its rarest category.
std::vector<float> repeat_factors(const Source& source, const std::vector<uint32_t>& rows, double threshold) {
  const auto labels_of = [&](uint32_t row) {
    const auto whole = source.image(row).label;
    return whole ? std::vector{uint32_t(*whole)} : source.distinct_labels(row);
  };
  std::unordered_map<uint32_t, size_t> images_with;
  for (const uint32_t row : rows) {
    for (const uint32_t label : labels_of(row)) ++images_with[label];
  }
  std::vector<float> factors;
  for (const uint32_t row : rows) {
    double factor = 1;
    for (const uint32_t label : labels_of(row)) {
      factor = std::max(factor, std::sqrt(threshold / (double(images_with[label]) / double(rows.size()))));
    }
    factors.push_back(float(factor));
  }
  return factors;
}

}  // namespace

Survey survey(const Source& source, const Views& views, const WantedLabels& wanted, bool skips_empty,
              double repeat_threshold) {
  Survey found;
  std::vector<image::Size> sizes(source.size());
  std::vector<bool> is_annotated(source.size());
  for (size_t row = 0; row < source.size(); ++row) {
    const ImageRecord record = source.image(row);
    sizes[row] = record.size.value_or(image::Size{});
    if (!source.tables().is_nested) continue;
    is_annotated[row] = record.label.has_value();
    for (const Annotation& annotation : source.annotations(row, wanted.crowds)) {
      wanted.check(annotation, record.size);
      if (!annotation.is_crowd) is_annotated[row] = true;
    }
  }
  if (!source.tables().is_nested) check_lists(source, wanted, sizes, is_annotated, found);

  Samples& samples = found.samples;
  for (uint32_t row = 0; row < source.size(); ++row) {
    if (!views.starts_sample(source, row) || (skips_empty && !is_annotated[row])) continue;
    samples.rows.push_back(row);
    samples.is_portrait.push_back(sizes[row].pixels() != 0 && sizes[row].width <= sizes[row].height);
  }
  if (repeat_threshold > 0) samples.repeats = repeat_factors(source, samples.rows, repeat_threshold);
  return found;
}

}  // namespace onecopy::pipeline
