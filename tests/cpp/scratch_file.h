#pragma once

#include <sys/mman.h>
#include <unistd.h>

#include <memory>
#include <string>
#include <string_view>

#include "json/importer.h"
#include "os/buffer.h"
#include "os/file.h"

namespace onecopy::testing {

inline std::unique_ptr<File> scratch_file(std::string_view content = {}) {
  const int descriptor = ::memfd_create("test", MFD_CLOEXEC);
  auto file = std::make_unique<File>(descriptor, "scratch");
  ::close(descriptor);
  file->write_at(0, as_bytes(content));
  return file;
}

inline std::string content_of(const File& file) {
  std::string content(file.size(), '\0');
  content.resize(file.read_at(0, {reinterpret_cast<uint8_t*>(content.data()), content.size()}));
  return content;
}

// The bytes of the store that `text` imports to.
inline std::string imported(std::string_view text, const json::ImportOptions& options) {
  const auto target = scratch_file();
  json::import_json(*scratch_file(text), *target, options);
  return content_of(*target);
}

inline json::ImportOptions coco_options(size_t chunk_bytes, int threads = 1) {
  return {
      {{"images", {"id"}}, {"annotations", {"image_id"}}, {"categories", {"id"}}}, threads, chunk_bytes, {}};
}

inline constexpr std::string_view kSmallCoco = R"({
  "info": {"note": "q\"\\ [é\ud83d\ude00", "nothing": null, "yes": true, "big": 123456789012345678901234567890},
  "images": [{"id": 1, "file_name": "a.png", "width": 4, "height": 3}, {"id": "b", "file_name": "b.png"}],
  "annotations": [
    {"image_id": 1, "category_id": 7, "bbox": [0.25, 1, 2.5, 1], "segmentation": [[1.5, 2.25], [1e-3, 0.1234567890123]]},
    {"image_id": "b", "category_id": 7, "bbox": [1, 1, 300, 70000], "iscrowd": 0, "area": -12.5}],
  "categories": [{"id": 7}]})";

}  // namespace onecopy::testing
