#pragma once

#include <cstddef>
#include <functional>
#include <string>

#include "os/file.h"
#include "yolo/label_parser.h"
#include "yolo/listing.h"

namespace onecopy::yolo {

inline constexpr size_t kMaxLabelBytes = size_t{16} << 20;
inline constexpr size_t kMaxLabelLines = 100'000;

struct ImportOptions {
  std::string image_folder;  // file names within it are stored relative to it
  KeypointShape keypoints;
  bool applies_exif = true;
  // Called on the calling thread with the number of samples that are done.
  std::function<void(size_t)> on_progress;
};

// Writes a store with the canonical record of each sample (docs/formats.md). A file that is wrong
// becomes a fault in its record. A failure that may pass, such as a disk's, throws, so that no store keeps
// it.
void import_samples(const Listing& listing, const File& target, const ImportOptions& options,
                    const Threads& threads);

}  // namespace onecopy::yolo
