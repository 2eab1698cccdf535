// The sampler runs a list of transforms over a picture. Each samples its parameters, and adds to the
// picture's plan.
#pragma once

#include <functional>
#include <span>
#include <vector>

#include "transforms/picture.h"
#include "transforms/random.h"

namespace onecopy::pipeline {

class ParamSampler;

// A Transform holds any of the structs with an `apply`. Python has checked their arguments.
class Transform {
 public:
  template <typename Kind>
    requires requires(const Kind& kind, ParamSampler& sampler) { kind.apply(sampler); }
  Transform(Kind kind) {  // NOLINT(google-explicit-constructor)
    if constexpr (requires { kind.is_fixed_resize(); }) is_fixed_resize_ = kind.is_fixed_resize();
    apply_ = [kind = std::move(kind)](ParamSampler& sampler) { kind.apply(sampler); };
  }

  void apply(ParamSampler& sampler) const { apply_(sampler); }
  // Tells whether it only resizes, and always gives an image the same size.
  [[nodiscard]] bool is_fixed_resize() const { return is_fixed_resize_; }

 private:
  std::function<void(ParamSampler&)> apply_;
  bool is_fixed_resize_ = false;
};

using Transforms = std::vector<Transform>;

// A draw records sampled parameters, so that tests can give another library the same ones.
struct Draw {
  const char* name;
  std::vector<double> values;
};

// This is all that one sample's transforms may ask of the engine. Only render() decodes anything. One thread
// uses it, while that sample is planned.
class SampleContext {
 public:
  SampleContext() = default;
  SampleContext(const SampleContext&) = delete;
  SampleContext& operator=(const SampleContext&) = delete;
  virtual ~SampleContext() = default;

  // Returns an untransformed picture from near the sample in the order, or the sample's own if `random` is
  // null. It throws for a record or file that is known to be bad.
  virtual Picture partner(Random* random) = 0;
  // Takes a picture that has at most been resized. If the recipe mixes images, the picture is flattened, and
  // its source becomes that resized image, which is decoded once for all samples.
  virtual void share(Picture& picture) = 0;
  // Returns a region's pixels, for a transform that must see them. It first decodes, or waits for, every
  // image that the sample has drawn. If one is bad it throws, and the sample is planned anew from its start.
  virtual std::shared_ptr<image::Image> render(const Layer& layer, image::Rect region) = 0;
  // These return the sizes of the batch's files, and a generator that is the same for the whole batch.
  [[nodiscard]] virtual std::vector<image::Size> sizes_in_batch() const = 0;
  [[nodiscard]] virtual Random batch_random() const = 0;
  [[nodiscard]] virtual uint64_t epoch() const = 0;
};

class ParamSampler {
 public:
  // The parameters are sampled for the first of `pictures`, and the others follow. All have the same size.
  // `draws` may be null.
  ParamSampler(std::span<Picture> pictures, Random& random, SampleContext& context, std::vector<Draw>* draws)
      : pictures(pictures), random(random), context(context), draws_(draws) {}

  // Takes untouched pictures through all their transforms.
  void run_all(const Transforms& transforms);
  // Runs the transforms that another transform holds.
  void run(const Transforms& transforms);
  // Runs them anew, from the pictures as they are now, until some box is left or the tries are spent.
  void run_until_boxes(const Transforms& transforms, int tries);

  // Returns another picture, flattened. It went through `transforms`, or else through those that this one has
  // been through.
  Picture partner(const std::optional<Transforms>& transforms, bool needs_boxes = false);

  [[nodiscard]] Picture& picture() const { return pictures.front(); }
  [[nodiscard]] image::Size size() const { return picture().size(); }

  void resize(double width, double height, image::Resample resample, std::optional<double> label_scale = {});
  void reframe(GeometryStep::Kind kind, image::Rect rect, std::optional<image::Rgb> fill = {});
  void flip(GeometryStep::Kind kind);
  void recolor(const image::ColorChange& change);
  void note(const char* name, std::initializer_list<double> values = {});
  void note(const char* name, image::Rect rect);

  std::span<Picture> pictures;
  Random& random;
  SampleContext& context;

 private:
  using Pointers = std::vector<const Transform*>;

  void run_from_start(const Pointers& transforms);
  [[nodiscard]] size_t draw_count() const { return draws_ != nullptr ? draws_->size() : 0; }
  void forget_draws_after(size_t count);

  std::vector<Draw>* draws_;
  // A partner goes through these transforms. Once a nested list is finished, its holder stands for it.
  Pointers done_;
};

}  // namespace onecopy::pipeline
