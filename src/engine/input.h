#pragma once

#include <mutex>
#include <optional>

#include "engine/recipe.h"
#include "os/error.h"
#include "render/image_file.h"
#include "render/image_pool.h"
#include "render/workspace.h"

namespace onecopy::pipeline {

// An error that names its file and its record already.
struct InputError : Error {
  explicit InputError(const Error& error) : Error(error) {}
};

// One record, with its files. Where transforms mix images, several samples share it, so any thread may call.
// Every error that it throws names the file and the record, and comes again at each later call.
class Input {
 public:
  // What was wrong, but did not stop it.
  struct Remarks {
    size_t bad_annotations = 0;  // that were skipped
    std::string first_bad_annotation;
    std::string damage;        // of a file that was decoded all the same
    bool was_decoded = false;  // and not found in the pixel cache
  };

  Input(std::shared_ptr<const Recipe> recipe, uint32_t row);

  // Reads the files and their headers, once. This is the step that may wait for the storage.
  // `spare` is memory to read into.
  image::Size read(Buffer spare = {});
  // As the record has it. Its image is not yet decoded.
  Picture picture(Workspace& workspace);
  // The image, decoded and then resized as `resampled` says. It is kept, if the pool has room.
  std::shared_ptr<const image::Image> pixels(const Resampled& resampled, Workspace& workspace,
                                             ImagePool& pool);

  [[nodiscard]] Remarks remarks();
  // Once it is read.
  [[nodiscard]] const std::string& path() const { return image_->path(); }
  // Returns the size of the files that `read` read, once it has returned.
  [[nodiscard]] size_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] const std::shared_ptr<ImageFile>& file() const { return image_; }
  // Once the only sample that has it is rendered.
  Buffer take_content() { return image_->take_content(); }
  // What is being thrown, which arose from this record's image, as an error that says so.
  [[nodiscard]] Error current_error() const { return current_error(image_->path()); }

 private:
  struct Kept {
    image::Resample resample;
    std::shared_ptr<const image::Image> pixels;
  };

  struct LabelMapFile {
    std::string path;
    Buffer content;
    image::ImageInfo info;
    std::string damage;
  };

  // `work` may set `path`.
  template <typename Work>
  void attempt(const std::string& path, Work work);
  [[nodiscard]] Error current_error(const std::string& path) const;
  void read_once(Buffer spare = {});
  void read_annotations(Picture& picture);
  LayerPtr decode_label_map(Workspace& workspace);

  std::shared_ptr<const Recipe> recipe_;
  const Part& part_;
  uint32_t row_;  // in its part
  std::mutex mutex_;
  bool is_read_ = false;
  size_t bytes_read_ = 0;
  std::optional<Error> error_;
  std::shared_ptr<ImageFile> image_;
  LabelMapFile label_map_;
  LabelRule label_rule_ = LabelRule::kAsStored;
  std::optional<int64_t> label_;  // of the whole image
  std::optional<Picture> picture_;
  std::vector<Kept> kept_;
  Remarks remarks_;
};

}  // namespace onecopy::pipeline
