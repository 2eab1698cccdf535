#pragma once

#include <atomic>
#include <condition_variable>
#include <mutex>
#include <optional>

#include "engine/recipe.h"
#include "os/error.h"
#include "render/cuda/batch_on_gpu.h"
#include "render/image_pool.h"
#include "render/pixel_source.h"
#include "render/workspace.h"

namespace onecopy::pipeline {

// This error names its file and its record already.
struct InputError : Error {
  explicit InputError(const Error& error) : Error(error) {}
};

// The images that a batch decodes whole get their memory here.
struct SharedMemory {
  std::shared_ptr<ImagePool> pool;
  std::shared_ptr<cuda::BatchOnGpu> gpu = nullptr;  // null if the batch is made on the CPU
};

// An Input is one record, with its files. Where transforms mix images, several samples share it, so any
// thread may call. Every error that it throws names the file and the record, and comes again at each later
// call.
class Input {
 public:
  // These say what was wrong with the record, but did not stop it from loading.
  struct Remarks {
    size_t bad_annotations = 0;  // how many were skipped
    std::string first_bad_annotation;
    std::string damage;        // what is wrong with a file that was decoded all the same
    bool was_decoded = false;  // false if the pixel cache had it
  };

  // It stands for pixels that are decoded once, for all the samples that hold it. Only its Input may use it.
  struct SharedImage {
    std::optional<Resampled> resize;  // of the image, which is source 0; empty for the label map
    PixelSource pixels = {};
  };

  Input(std::shared_ptr<const Recipe> recipe, uint32_t row);

  // Reads the files and their headers, once. This is the step that may wait for the storage.
  // `spare` is memory to read into.
  image::Size read(Buffer spare = {});
  // Returns the record's labels and its image's size. The caller gives the picture its leaves.
  Picture picture();

  // These two decode nothing, and wait for no decode. The first returns null if there are no label maps.
  [[nodiscard]] std::shared_ptr<SharedImage> label_map() const { return label_map_.image; }
  std::shared_ptr<SharedImage> shared_image(Resampled resize);
  // Returns the pixels of `image`, which it decodes if nobody has. One thread at a time decodes for an Input.
  // While another does, this call waits, or returns no source without `waits`.
  PixelSource decode(SharedImage& image, Workspace& workspace, const SharedMemory& memory, bool waits);
  // Decodes one of its late images on the host, unless that has been decoded somewhere.
  void require_sound(LateImage& image);
  // It takes no lock.
  [[nodiscard]] bool is_decoding() const { return is_decoding_; }

  [[nodiscard]] Remarks remarks();
  // The path is known once read() has returned.
  [[nodiscard]] const std::string& path() const { return image_->path(); }
  // Returns the size of the files that `read` read, once it has returned.
  [[nodiscard]] size_t bytes_read() const { return bytes_read_; }
  [[nodiscard]] const std::shared_ptr<ImageFile>& file() const { return image_; }
  // Gives up the image file's bytes. Call it only if no other sample shares this Input.
  Buffer take_content() { return image_->take_content(); }
  // Call it in a handler. It returns the exception as an error that names this record and its image.
  [[nodiscard]] Error current_error() const { return current_error(image_->path()); }

 private:
  struct LabelMapFile {
    std::string path;
    Buffer content;
    image::ImageInfo info;
    std::string damage;
    std::shared_ptr<SharedImage> image;
  };

  // Runs `work`, which may set `path`, and keeps its error for all later calls. The caller holds the mutex.
  template <typename Work>
  void attempt(const std::string& path, Work work);
  [[nodiscard]] Error current_error(const std::string& path) const;
  void read_once(Buffer spare = {});
  void read_annotations(Picture& picture);
  std::shared_ptr<image::Image> decode_label_map(Workspace& workspace);
  PixelSource decode_image(const Resampled& resize, Workspace& workspace, const SharedMemory& memory);
  void update_remarks();

  std::shared_ptr<const Recipe> recipe_;
  const Part& part_;
  uint32_t row_;      // in its part
  std::mutex mutex_;  // is not held during a decode, so that planning never waits for one
  std::condition_variable decode_ended_;
  std::atomic<bool> is_decoding_ = false;  // gives one thread the files' content, without the mutex
  bool is_read_ = false;
  size_t bytes_read_ = 0;
  std::optional<Error> error_;
  std::shared_ptr<ImageFile> image_;
  LabelMapFile label_map_;
  LabelRule label_rule_ = LabelRule::kAsStored;
  std::optional<int64_t> label_;  // of the whole image
  std::optional<Picture> picture_;
  std::vector<std::shared_ptr<SharedImage>> shared_images_;
  Remarks remarks_;
};

}  // namespace onecopy::pipeline
