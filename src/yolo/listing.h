// Finds a split's images and their label files, and tells whether any of them has changed.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <vector>

#include "store/format.h"
#include "yolo/threads.h"

namespace onecopy::yolo {

// Paths are absolute, with no slash at the end.
struct ImageSources {
  std::vector<std::string> folders;     // searched at every depth
  std::vector<std::string> files;       // from lists; they need not exist
  std::vector<std::string> extensions;  // in lower case, with the dot
  // The folder with the label files for the images of a folder. Only the calling thread asks.
  std::function<std::string(const std::string&)> label_folder_of;
};

struct Sample {
  std::string image;
  std::string label;  // empty if there is no such file
};

struct Listing {
  std::vector<Sample> samples;  // sorted by the image's path
  // Text files without an image, where the labels of a searched folder are. Sorted.
  std::vector<std::string> unpaired_labels;
};

Listing list_samples(const ImageSources& sources, const Threads& threads);

struct Fingerprint {
  store::Hash128 digest;  // of the paths, sizes and times of all images and label files
  int64_t last_change;    // the latest of those times, in nanoseconds
};

Fingerprint fingerprint_of(const Listing& listing, const Threads& threads);

}  // namespace onecopy::yolo
