#pragma once

#include <memory>
#include <vector>

#include "engine/input.h"
#include "render/pixel_source.h"

namespace onecopy::pipeline {

// This class numbers the images that one sample's plans name, and keeps them alive until it is rendered.
// Planning only notes which of them are to be decoded whole. Only one thread may use it at a time.
class SampleSources {
 public:
  explicit SampleSources(SharedMemory memory) : memory_(std::move(memory)) {}

  // Returns the record's untransformed picture, whose leaves name new sources. Throws as Input does.
  Picture add(const std::shared_ptr<Input>& input);
  // Makes a picture from add(), which has at most been resized since, use the image that samples share.
  void share(Picture& picture);

  // Decodes the noted images, but skips those that another thread is decoding. It returns false if it knows
  // of one that failed. That image's Input throws from then on, so a new plan will do without it.
  bool decode_without_waiting(Workspace& workspace);
  // Returns the images that are left for the GPU, and that nobody has decoded yet.
  [[nodiscard]] cuda::Decoding::Images late_images() const;
  // Does as decode_without_waiting(), then waits for the images that it skipped, and decodes the late ones.
  bool decode(Workspace& workspace);
  // Tells whether decode() would have to wait for another thread now.
  [[nodiscard]] bool is_waiting() const;

  // The list is complete once decode() has returned true.
  [[nodiscard]] PixelSources list() const { return sources_; }

 private:
  // A source that has no pixels yet, or only late ones.
  struct Pending {
    uint32_t source;
    std::shared_ptr<Input::SharedImage> image;
  };

  uint32_t number(const std::shared_ptr<Input>& input, PixelSource source);
  bool decode_pending(Workspace& workspace, bool waits);

  SharedMemory memory_;
  std::vector<PixelSource> sources_;
  std::vector<std::shared_ptr<Input>> inputs_;  // one for each source
  std::vector<Pending> pending_;
};

}  // namespace onecopy::pipeline
