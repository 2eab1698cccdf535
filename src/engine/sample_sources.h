#pragma once

#include <memory>
#include <vector>

#include "engine/input.h"
#include "render/pixel_source.h"

namespace onecopy::pipeline {

// This class numbers the images that one sample's plans name, and keeps them alive until it is rendered.
class SampleSources {
 public:
  // Returns the record's untransformed picture, whose leaves name new sources. Throws as Input does.
  Picture add(const std::shared_ptr<Input>& input, Workspace& workspace);
  // Makes a picture from add(), which has at most been resized since, use the image that samples share.
  void share(Picture& picture, Workspace& workspace, ImagePool& pool);

  [[nodiscard]] PixelSources list() const { return sources_; }

 private:
  std::vector<PixelSource> sources_;
  std::vector<std::shared_ptr<Input>> inputs_;  // one for each source
};

}  // namespace onecopy::pipeline
