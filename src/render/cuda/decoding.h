#pragma once

#include <atomic>
#include <deque>
#include <set>

#include "render/cuda/jpeg_decoder.h"
#include "render/cuda/problem.h"
#include "render/cuda/program.h"

namespace onecopy::cuda {

// Returns an RGB image from the GPU, once the stream has made it.
std::shared_ptr<image::Image> downloaded(const Device& device, const uint8_t* pixels, image::Size size);

// This decides how many images the GPU's hardware decodes, has it decode them, and checks it against the CPU.
class Decoding {
 public:
  using Images = std::vector<std::shared_ptr<pipeline::LateImage>>;

  // These are the programs that finish some images, each with its output, and the memory that they read.
  struct Finishing {
    std::deque<std::pair<Program, uint8_t*>> programs;
    std::shared_ptr<uint8_t> memory;
    // A resize here must give what the CPU's made of the same decoded pixels.
    std::vector<std::pair<const uint8_t*, std::shared_ptr<const image::Image>>> expected;
  };

  // If the library or the hardware is missing, problem() says so, and the share stays 0.
  Decoding(const std::string& library, std::shared_ptr<const Device> device);

  // Any thread may call these three.
  [[nodiscard]] double share() const { return share_; }
  [[nodiscard]] std::string problem() const { return problem_.get(); }
  [[nodiscard]] size_t count() const { return count_; }
  // The hardware slows the model down. So the share grows only while the trainer waits for the cores, and
  // shrinks while it does not wait, or waits for the hardware.
  void note_taken(bool had_to_wait);
  void note_backlog() { has_backlog_ = true; }

  // Gives each image its memory on the GPU, and decodes it. What the hardware does not decode, the CPU does.
  // If that fails too, the image gets no memory.
  // The pixels are complete once the programs have run. It needs the backend's lock, and throws OutOfMemory.
  Finishing decode(const Images& images, Staging& staging, const Allocator& allocate);

 private:
  // Returns what was downloaded for the comparison of each file, or null.
  std::vector<std::shared_ptr<image::Image>> decode_and_check(const Images& images,
                                                              std::span<JpegDecoder::File> files);

  std::shared_ptr<const Device> device_;
  std::unique_ptr<JpegDecoder> decoder_;
  Problem problem_;
  std::atomic<double> share_ = 0;
  std::atomic<bool> has_backlog_ = false;
  std::atomic<size_t> count_ = 0;
  size_t checked_ = 0;
  std::set<std::pair<int, bool>> checked_forms_;  // the subsampling, and whether a resize follows
};

}  // namespace onecopy::cuda
