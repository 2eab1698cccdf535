#include "engine/sample_sources.h"

#include <algorithm>

namespace onecopy::pipeline {

uint32_t SampleSources::number(const std::shared_ptr<Input>& input, PixelSource source) {
  sources_.push_back(std::move(source));
  inputs_.push_back(input);
  return uint32_t(sources_.size() - 1);
}

Picture SampleSources::add(const std::shared_ptr<Input>& input) {
  Picture picture = input->picture();
  picture.image = make_layer(picture.size(), 3, FromSource{number(input, {input->file()})});
  if (auto label_map = input->label_map()) {
    pending_.push_back({number(input, {}), std::move(label_map)});
    picture.label_map = make_layer(picture.size(), 1, FromSource{pending_.back().source});
  }
  return picture;
}

void SampleSources::share(Picture& picture) {
  FromSource leaf = std::get<FromSource>(picture.image->content);
  const uint32_t source = std::exchange(leaf.source, 0);
  Resampled resize = picture.resampled_image();
  resize.input = make_layer(picture.image->size, 3, leaf);
  pending_.push_back({source, inputs_[source]->shared_image(std::move(resize))});
  sources_[source] = {};
  picture.flatten();
  picture.image = make_layer(picture.size(), 3, FromSource{source});
}

bool SampleSources::decode_pending(Workspace& workspace, bool waits) {
  for (auto each = pending_.begin(); each != pending_.end();) {
    PixelSource& pixels = sources_[each->source];
    try {
      pixels = inputs_[each->source]->decode(*each->image, workspace, memory_, waits);
      if (waits && pixels.late) inputs_[each->source]->require_sound(*pixels.late);
    } catch (const InputError&) {
      return false;
    }
    const bool is_settled = pixels.late ? pixels.late->is_sound.load() : pixels.is_set();
    each = is_settled ? pending_.erase(each) : std::next(each);
  }
  return true;
}

bool SampleSources::decode_without_waiting(Workspace& workspace) { return decode_pending(workspace, false); }

cuda::Decoding::Images SampleSources::late_images() const {
  cuda::Decoding::Images images;
  for (const Pending& each : pending_) {
    if (const auto& late = sources_[each.source].late; late && !late->is_sound) images.push_back(late);
  }
  return images;
}

bool SampleSources::decode(Workspace& workspace) {
  return decode_without_waiting(workspace) && decode_pending(workspace, true);
}

bool SampleSources::is_waiting() const {
  return std::ranges::any_of(pending_,
                             [&](const Pending& each) { return inputs_[each.source]->is_decoding(); });
}

}  // namespace onecopy::pipeline
