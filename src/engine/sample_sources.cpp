#include "engine/sample_sources.h"

namespace onecopy::pipeline {

Picture SampleSources::add(const std::shared_ptr<Input>& input, Workspace& workspace) {
  Picture picture = input->picture(workspace);
  picture.image = make_layer(picture.size(), 3, FromSource{uint32_t(sources_.size())});
  sources_.push_back({input->file(), nullptr});
  inputs_.push_back(input);
  return picture;
}

void SampleSources::share(Picture& picture, Workspace& workspace, ImagePool& pool) {
  FromSource leaf = std::get<FromSource>(picture.image->content);
  const uint32_t source = std::exchange(leaf.source, 0);
  Resampled resize = picture.resampled_image();
  resize.input = make_layer(picture.image->size, 3, leaf);
  sources_[source] = {nullptr, inputs_[source]->pixels(resize, workspace, pool)};
  picture.flatten();
  picture.image = make_layer(picture.size(), 3, FromSource{source});
}

}  // namespace onecopy::pipeline
