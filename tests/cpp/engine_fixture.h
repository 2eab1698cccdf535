#pragma once

#include <gtest/gtest.h>

#include "encoded_image.h"
#include "engine/engine.h"
#include "engine/image_job.h"
#include "engine/samples.h"
#include "io/folder_storage.h"
#include "scratch_file.h"
#include "transforms/colors.h"
#include "transforms/control.h"
#include "transforms/crops.h"
#include "transforms/mixing.h"
#include "transforms/policies.h"
#include "transforms/warps.h"

namespace onecopy::testing {

using namespace pipeline;

inline constexpr size_t kImages = 40;
inline constexpr size_t kBatchSize = 4;

// Of every four images one is a PNG, one a JPEG, one cut short and one missing.
class EngineTest : public ::testing::Test {
 protected:
  // With `plain_jpegs`, the JPEGs are such as a GPU decodes.
  explicit EngineTest(bool plain_jpegs = false) {
    std::mt19937 random(7);
    std::string images;
    for (size_t i = 0; i < kImages; ++i) {
      const image::Image pixels = noise({int(20 + random() % 40), int(20 + random() % 40)}, random);
      std::string bytes = i % 4 == 0    ? as_png(pixels)
                          : plain_jpegs ? as_jpeg(pixels, [](auto&) {})
                                        : as_jpeg(pixels);
      // The markers of this one are in order, so only a decoder finds that its scan ends early.
      if (plain_jpegs && i % 8 == 5) bytes = bytes.substr(0, bytes.size() * 2 / 3) + "\xff\xd9";
      files_.push_back(scratch_file(std::string_view(bytes).substr(0, bytes.size() - (i % 4 == 2 ? 50 : 0))));
      images += concat(i == 0 ? "" : ",", R"({"id": )", i, R"(, "file_name": ")",
                       i % 4 == 3 ? -1 : files_.back()->native(),
                       R"(", "annotations": [{"bbox": [1, 2, 15, 16], "category_id": 3,
                       "segmentation": [[1, 2, 16, 4.5, 9, 18]]}]})");
    }
    const auto store = std::make_shared<const store::Store>(
        *scratch_file(imported("[" + images + "]", coco_options(1 << 16))), false);
    Part& part = recipe_->parts.emplace_back();
    part.dataset.source = std::make_shared<RecordSource>(
        store, RecordSource::Tables{store::kRootTable, {}, true}, std::nullopt, "records");
    part.dataset.origin.storage = std::make_shared<io::FolderStorage>("/proc/self/fd");
    part.wanted.masks = recipe_->conventions.wanted.masks = MaskForm::kBits;
    recipe_->transforms = {
        RandomExpand{{1, 2}, 0.5},           RandomIouCrop{{0.1}, 0.3},
        ResizeShortestEdge{{9, 33, 70}, 90}, RandomFlip{0.5},
        RandomCrop{{{5, 5}, {99, 99}}},      PhotometricDistortion{32, {0.5, 1.5}, {0.5, 1.5}, 18, true}};
    const RecordSource& source = *part.dataset.source;
    PipelineSink sink(false);
    Validation validation = validate(source, part.wanted, sink, 1);
    keys_ = Sampling{.shuffle = true}.order(select_samples(source, {}, validation.images, sink, false, 0), 0);
  }

  void submit_epoch(Engine& engine) const {
    const auto window = std::make_shared<Window>();
    const auto client = gpu ? std::make_shared<cuda::Client>(gpu) : nullptr;
    const SlabPools pools = make_slab_pools(0);
    for (size_t first = 0; first < kImages; first += kBatchSize) {
      engine.submit(std::make_unique<ImageJob>(recipe_, Extras{.class_maps = true},
                                               Positions{0, 0, keys_, first, kBatchSize}, window,
                                               BatchMemory(pools), false, client));
    }
  }

  virtual void receive(const FinishedBatch& /*batch*/) const {}

  static FinishedBatch unreceived(Engine& engine) {
    if (!engine.wait(std::chrono::seconds(60))) throw std::runtime_error("no batch came");
    return std::move(dynamic_cast<ImageJob&>(*engine.take().job).result);
  }

  FinishedBatch next(Engine& engine) const {
    FinishedBatch batch = unreceived(engine);
    receive(batch);
    return batch;
  }

  [[nodiscard]] std::unique_ptr<Engine> started(int threads) const {
    auto engine = std::make_unique<Engine>(Capacity{threads, 4 * threads});
    submit_epoch(*engine);
    return engine;
  }

  // With every kind of layer, so that the sanitizers see each at many odd sizes.
  void mix(uint64_t seed) {
    using image::Resample;
    const auto recipe = std::make_shared<Recipe>(*recipe_);
    const auto affine = [](double degrees, double perspective, Resample resample) -> Transforms {
      return {RandomAffine{{-degrees, degrees},
                           0.6,
                           {0.05, 4},
                           {0, degrees / 5},
                           perspective,
                           image::Size{37, 29},
                           {1, 2, 3},
                           resample,
                           true,
                           RandomAffine::kPlain}};
    };
    const auto any_of = [](std::vector<Transforms> choices) {
      const std::vector chances(choices.size(), 1.0 / double(choices.size()));
      return RandomChoice{std::move(choices), chances};
    };
    const auto resize = [](Resample resample) -> Transforms {
      return {Resize{{{1, 1}, {90, 90}}, false, resample}};
    };
    const std::vector filters{Resample::kBilinear, Resample::kBicubic, Resample::kNearest};
    recipe->transforms = {
        ResizeLongestEdge{33, false},
        any_of({{Mosaic{{30, 25}, {0, 2}, {9, 9, 9}}}, {CopyPaste{1, true, {}, false}}, {RandomRotate90{}}}),
        any_of({affine(0, 0, filters[0]), affine(180, 0, filters[0]), affine(180, 0.01, filters[1]),
                affine(180, 0.01, filters[2]), resize(filters[1]), resize(filters[2])}),
        any_of(
            {{MixUp{1.0, {}, {}, false}}, {CutMix{1, Transforms{}, {}}}, {CopyPaste{1, false, {}, false}}}),
        AugmentPolicy{AugmentPolicy::kTimm, 4, 9, 1, {}, filters, true},
        any_of({{PhotometricDistortion{32, {0.5, 1.5}, {0.5, 1.5}, 18, true}},
                {Resize{{{1, 1}, {90, 90}}, false}, Resize{{{1, 1}, {90, 90}}, false}}}),
        RandomHsv{0.5, 1, 1},
        RandomErasing{{0.02, 0.3}, {0.3, 3}, std::nullopt, false},
        RandomCrop{{{1, 1}, {60, 60}}}};
    recipe->mixes = true;
    recipe->seed = seed;
    recipe->conventions.interpolation = image::Interpolation(seed % 2);
    recipe->conventions.wanted.outline_points = seed % 3 == 0 ? 100 : 0;
    recipe->conventions.wanted.masks = seed % 5 == 0 ? MaskForm::kOverlap : MaskForm::kBits;
    recipe_ = recipe;
  }

  // The pixels, masks and failures of a batch.
  static std::string content_of(const FinishedBatch& batch) {
    std::string content;
    for (const Block& block : {batch.pixels, batch.class_maps})
      content += as_text({block.data.get(), block.size});
    for (size_t i = 0; batch.masks.data && i < batch.rows.size(); ++i) {
      const auto [height, width] = batch.sizes[i];
      content += as_text({batch.masks.data.get() + batch.mask_starts[i],
                          size_t((batch.offsets[i + 1] - batch.offsets[i]) * height * width)});
    }
    for (const Error& error : batch.failures) content += error.what();
    return content;
  }

  std::string epoch(Engine& engine) const {
    std::string content;
    for (size_t i = 0; i < kImages / kBatchSize; ++i) content += content_of(next(engine));
    return content;
  }

  [[nodiscard]] std::string epoch(int threads) const { return epoch(*started(threads)); }

  std::shared_ptr<cuda::Backend> gpu;

 private:
  std::vector<std::unique_ptr<File>> files_;
  std::shared_ptr<Recipe> recipe_ = std::make_shared<Recipe>();
  std::vector<Key> keys_;
};

}  // namespace onecopy::testing
