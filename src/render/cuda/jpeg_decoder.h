#pragma once

#include <memory>
#include <span>
#include <string>

#include "render/cuda/device.h"

namespace onecopy::cuda {

// This is a GPU's hardware decoder of JPEGs, through nvJPEG. A thread of its own makes every call to nvJPEG,
// on a stream of its own. One thread at a time may call.
class JpegDecoder {
 public:
  struct File {
    Bytes content;
    int width;
    int height;
    // Interleaved RGB goes here, in rows that lie back to back. The hardware does not wait for any stream, so
    // no work that is queued may touch this memory.
    uint8_t* pixels;
    bool is_decoded = false;
  };

  // Throws an Error that says why, if the library does not load or the GPU has no such hardware.
  JpegDecoder(const std::string& library, std::shared_ptr<const Device> device);
  ~JpegDecoder();
  JpegDecoder(const JpegDecoder&) = delete;
  JpegDecoder& operator=(const JpegDecoder&) = delete;

  // Returns once the pixels are there. A file that the hardware declines is not decoded. If nvJPEG finds
  // fault with one file's data, none is, since it does not say which. Any other failure throws.
  void decode(std::span<File> files);

 private:
  class Thread;
  std::unique_ptr<Thread> thread_;
};

}  // namespace onecopy::cuda
