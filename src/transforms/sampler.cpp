#include "transforms/sampler.h"

#include "image/limits.h"
#include "os/error.h"

namespace onecopy::pipeline {
namespace {

// mmdetection tries this often for a partner with boxes. A partner that does not load is drawn again as
// often.
constexpr int kPartnerTries = 15;

std::vector<const Transform*> pointers_to(const Transforms& transforms) {
  std::vector<const Transform*> pointers;
  pointers.reserve(transforms.size());
  for (const Transform& transform : transforms) pointers.push_back(&transform);
  return pointers;
}

}  // namespace

void ParamSampler::run_from_start(const Pointers& transforms) {
  // A fixed resize is the same in every sample that has the image, so its result is what they share.
  const bool starts_fixed = !transforms.empty() && transforms[0]->is_fixed_resize();
  if (!starts_fixed) context.share(picture());
  for (const Transform* transform : transforms) {
    transform->apply(*this);
    if (starts_fixed && done_.empty()) {
      for (Picture& each : pictures) each.mark_fixed_size();
      context.share(picture());
    }
    done_.push_back(transform);
  }
}

void ParamSampler::run_all(const Transforms& transforms) {
  run_from_start(pointers_to(transforms));
  try {
    image::checked_size(size().width, size().height);
  } catch (const Error& error) {
    fail(error.fault(), "after resizing, ", error.what(), " (set max_size)");
  }
}

void ParamSampler::run(const Transforms& transforms) {
  const size_t before = done_.size();
  for (const Transform& transform : transforms) {
    transform.apply(*this);
    done_.push_back(&transform);
  }
  done_.resize(before);
}

void ParamSampler::run_until_boxes(const Transforms& transforms, int tries) {
  const std::vector<Picture> before(pictures.begin(), pictures.end());
  const size_t draws = draw_count();
  for (run(transforms); --tries > 0 && picture().boxes().empty(); run(transforms)) {
    std::ranges::copy(before, pictures.begin());
    forget_draws_after(draws);
  }
}

Picture ParamSampler::partner(const std::optional<Transforms>& transforms, bool needs_boxes) {
  const size_t draws = draw_count();
  for (int tries = kPartnerTries;; --tries) {
    try {
      Picture other = context.partner(tries > 0 ? &random : nullptr);
      if (needs_boxes && other.instances.empty() && tries > 1) continue;
      note("partner", {double(other.row)});
      ParamSampler({&other, 1}, random, context, draws_)
          .run_from_start(transforms ? pointers_to(*transforms) : done_);
      other.flatten();
      note("end of partner");
      return other;
    } catch (const Error& error) {
      // A bad image is reported where it is the sample.
      if (tries == 0 || (error.fault() != Fault::kBadImage && error.fault() != Fault::kMissingFile)) throw;
      forget_draws_after(draws);
    }
  }
}

void ParamSampler::resize(double width, double height, image::Resample resample,
                          std::optional<double> label_scale) {
  GeometryStep step = resize_step(width, height);
  step.label_scale = label_scale;
  note("resize", {double(step.rect.x.size()), double(step.rect.y.size()), double(resample)});
  for (Picture& each : pictures) each.resize(step, resample);
}

void ParamSampler::reframe(GeometryStep::Kind kind, image::Rect rect, std::optional<image::Rgb> fill) {
  note("reframe", rect);
  for (Picture& each : pictures) each.reframe({kind, rect}, fill);
}

void ParamSampler::flip(GeometryStep::Kind kind) {
  note(kind == GeometryStep::kFlip ? "flip" : "vertical flip");
  for (Picture& each : pictures) each.flip(kind);
}

void ParamSampler::recolor(const image::ColorChange& change) {
  for (Picture& each : pictures) each.recolor(change);
}

void ParamSampler::note(const char* name, std::initializer_list<double> values) {
  if (draws_ != nullptr) draws_->push_back({name, values});
}

void ParamSampler::note(const char* name, image::Rect rect) {
  note(name, {double(rect.x.begin), double(rect.y.begin), double(rect.x.size()), double(rect.y.size())});
}

void ParamSampler::forget_draws_after(size_t count) {
  if (draws_ != nullptr) draws_->resize(count);
}

}  // namespace onecopy::pipeline
