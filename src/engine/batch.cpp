#include "engine/batch.h"

#include <algorithm>
#include <cstring>

namespace onecopy::pipeline {

Batch::Batch(std::shared_ptr<const Recipe> recipe, uint64_t epoch, std::span<const Key> keys)
    : recipe_(std::move(recipe)), epoch_(epoch) {
  const Dataset& dataset = recipe_->dataset;
  frames.reserve(keys.size() * dataset.views.count);
  for (const Key key : keys) {
    for (const uint32_t row :
         dataset.views.rows(*dataset.source, row_of(key), {recipe_->seed, epoch, key, Random::kViews})) {
      Frame& frame = frames.emplace_back();
      frame.key = key;
      frame.row = row;
    }
  }
}

void Batch::plan(SlabPool& pool) noexcept {
  for (size_t i = 0; i < frames.size(); ++i)
    frames[i].plan(*recipe_, epoch_, frames[i - i % recipe_->dataset.views.count]);
  try {
    allocate(pool);
  } catch (const std::exception& error) {
    padded_ = {};
    const Error no_memory(Fault::kSystem, concat(error.what(), " Use smaller batches or smaller images."));
    for (Frame& frame : frames) frame.error = no_memory;
  }
}

void Batch::allocate(SlabPool& pool) {
  const auto rounded_up = [multiple = recipe_->pad_multiple](int side) {
    return (side + multiple - 1) / multiple * multiple;
  };
  size_t mask_bytes = 0;
  for (const Frame& frame : frames) {
    if (frame.error) continue;
    padded_.width = std::max(padded_.width, rounded_up(frame.params.geometry.size().width));
    padded_.height = std::max(padded_.height, rounded_up(frame.params.geometry.size().height));
    mask_bytes += frame.mask_bytes;
  }
  if (padded_.pixels() != 0)
    memory_ = pool.take(frames.size() * (frame_bytes() + label_map_bytes()) + mask_bytes);
  label_maps_ = pixels(frames.size());
  uint8_t* masks = label_map(frames.size());
  for (Frame& frame : frames) frame.masks = std::exchange(masks, masks + frame.mask_bytes);
}

void Batch::set_failures_aside() {
  const size_t views = recipe_->dataset.views.count;
  size_t kept = 0;
  for (size_t first = 0; first < frames.size(); first += views) {
    const size_t failed_before = failures.size();
    for (size_t i = first; i < first + views && failures.size() == failed_before; ++i) {
      if (const auto& error = frames[i].error) failures.push_back(*error);
    }
    if (failures.size() != failed_before) continue;
    if (kept != first) {
      std::memcpy(pixels(kept), pixels(first), views * frame_bytes());
      std::memcpy(label_map(kept), label_map(first), views * label_map_bytes());
      std::move(&frames[first], &frames[first] + views, &frames[kept]);
    }
    kept += views;
  }
  frames.resize(kept);
}

}  // namespace onecopy::pipeline
