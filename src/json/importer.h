#pragma once

#include <cstdint>
#include <functional>

#include "json/splitter.h"
#include "os/file.h"

namespace onecopy::json {

struct ImportOptions {
  IndexedLists indexed;
  int threads = 1;
  size_t chunk_bytes = size_t{256} << 10;  // text, its index and its rows then fit a core's cache
  // Called on the calling thread, about 20 times a second, with the bytes read. May throw to stop.
  std::function<void(uint64_t)> on_progress;
  // For files that are not UTF-8. Any of the threads may call the transcoder, one at a time.
  ChooseTranscoder choose_transcoder = nullptr;
};

// Writes the JSON document in `source` as a store into the empty file `target`. The bytes do not
// depend on the number of threads. An error in the text names the file, line and column.
void import_json(const File& source, const File& target, const ImportOptions& options);

// The same for an object whose members are files, given by name and path.
using MemberFiles = std::vector<std::pair<std::string, std::string>>;
void import_json_members(const MemberFiles& members, const File& target, const ImportOptions& options);

}  // namespace onecopy::json
