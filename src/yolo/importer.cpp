#include "yolo/importer.h"

#include <algorithm>
#include <atomic>
#include <span>
#include <string_view>
#include <vector>

#include "image/decode.h"
#include "os/error.h"
#include "os/folder.h"
#include "store/writer.h"
#include "yolo/record_encoder.h"

namespace onecopy::yolo {
namespace {

// The unit of work. Blocks end with it, so the store's bytes do not depend on the threads.
constexpr size_t kSamplesPerChunk = 64;
constexpr size_t kChunksPerThread = 8;  // encoded at a time, and then written

// What is wrong with one file for as long as it stays as it is.
struct FileFault {
  std::string text;
};

// Within a handler of `error`, which reading `path` threw.
[[noreturn]] void throw_as_fault(const Error& error, const std::string& path, const char* what) {
  if (error.fault() == Fault::kBadImage) {
    throw FileFault{concat("cannot read the size of the image: ", error.what())};
  }
  if (is_readable_file(path)) throw error;
  if (error.fault() == Fault::kMissingFile) {
    throw FileFault{
        concat("the ", what, " is missing. Put it there, or remove the line or link that names it.")};
  }
  throw FileFault{concat("cannot open the ", what, ". Check that it is a file, and its permissions.")};
}

image::Size image_size(const std::string& path, bool applies_exif) {
  try {
    const image::ImageInfo info = image::probe_file(path);
    return applies_exif ? info.upright_size() : info.size;
  } catch (const Error& error) {
    throw_as_fault(error, path, "image");
  }
}

size_t count_lines(std::string_view text) {
  return std::max(std::ranges::count(text, '\n'), std::ranges::count(text, '\r'));
}

// Valid until `buffer` is used again.
std::string_view read_labels(const std::string& path, Buffer& buffer) {
  if (path.empty()) return {};
  try {
    const File file(path);
    const uint64_t size = file.size();
    if (size > kMaxLabelBytes) {
      throw FileFault{"it is larger than the limit of 16 MiB. Check that it is a YOLO label file."};
    }
    buffer.resize(size);
    buffer.resize(file.read_at(0, {buffer.data(), size}));
  } catch (const Error& error) {
    throw_as_fault(error, path, "label file");
  }
  const std::string_view text = as_text(buffer.bytes());
  if (text.find('\0') != std::string_view::npos) {
    throw FileFault{"expected UTF-8 text, found a zero byte, as in UTF-16. Save the file as UTF-8."};
  }
  if (text.size() > kMaxLabelLines && count_lines(text) > kMaxLabelLines) {
    throw FileFault{"it has more than the limit of 100,000 lines. Cut the image into tiles."};
  }
  return text;
}

size_t chunk_count(const Listing& listing) {
  return (listing.samples.size() + kSamplesPerChunk - 1) / kSamplesPerChunk;
}

std::span<const Sample> chunk_of(const Listing& listing, size_t chunk) {
  const std::span rest = std::span(listing.samples).subspan(chunk * kSamplesPerChunk);
  return rest.first(std::min(kSamplesPerChunk, rest.size()));
}

bool has_other_shapes_than_four_corners(const Sample& sample, KeypointShape keypoints, Buffer& buffer) {
  try {
    LabelParser parser(read_labels(sample.label, buffer), keypoints);
    for (const LabelRow* row = parser.next(); row != nullptr; row = parser.next()) {
      if (row->kind != LabelRow::Kind::kFault && !row->has_four_corners()) return true;
    }
    return false;
  } catch (const FileFault&) {
    return false;
  }
}

// An oriented box is written like a polygon of four points, so only the whole split tells them apart.
// In any other split, this ends at one of the first files.
bool has_only_four_corners(const Listing& listing, KeypointShape keypoints, const Threads& threads) {
  std::atomic<bool> has_others = false;
  threads.run(chunk_count(listing), [&](size_t chunk) {
    Buffer buffer;
    for (const Sample& sample : chunk_of(listing, chunk)) {
      if (has_others) return;
      if (has_other_shapes_than_four_corners(sample, keypoints, buffer)) has_others = true;
    }
  });
  return !has_others;
}

class ChunkEncoder {
 public:
  ChunkEncoder(const ImportOptions& options, const Task& task)
      : options_(options), task_(task), prefix_(options.image_folder + "/") {}

  std::vector<store::RowBlock> encode(std::span<const Sample> samples, int64_t first_id) {
    std::vector<store::RowBlock> blocks;
    encoder_.start_block(spec_);
    int64_t id = first_id;
    for (const Sample& sample : samples) {
      if (encoder_.size() >= store::kBlockBytes) {
        blocks.push_back(encoder_.finish_block());
        encoder_.start_block(spec_);
      }
      encode_sample(sample, id++);
    }
    blocks.push_back(encoder_.finish_block());
    return blocks;
  }

 private:
  void encode_sample(const Sample& sample, int64_t id) {
    std::string_view file_name = sample.image;
    if (file_name.starts_with(prefix_)) file_name.remove_prefix(prefix_.size());
    // A fault's source is the file that was being read.
    RecordHead head{.id = id, .file_name = file_name, .source = sample.image};
    try {
      const image::Size size = image_size(sample.image, options_.applies_exif);
      head.source = sample.label;
      encode_record(encoder_, head, size, read_labels(sample.label, text_), task_);
    } catch (const FileFault& fault) {
      encode_faulty_record(encoder_, head, fault.text);
    }
  }

  const ImportOptions& options_;
  const Task& task_;
  std::string prefix_;
  store::TableSpec spec_;
  store::Encoder encoder_;
  Buffer text_;
};

}  // namespace

void import_samples(const Listing& listing, const File& target, const ImportOptions& options,
                    const Threads& threads) {
  const Task task{options.keypoints, has_only_four_corners(listing, options.keypoints, threads)};
  store::Writer writer(target);
  const uint32_t table = writer.add_table({});
  const size_t chunks = chunk_count(listing);
  const size_t chunks_per_round = kChunksPerThread * threads.count;
  for (size_t first = 0; first < chunks; first += chunks_per_round) {
    options.on_progress(first * kSamplesPerChunk);
    std::vector<std::vector<store::RowBlock>> encoded(std::min(chunks_per_round, chunks - first));
    threads.run(encoded.size(), [&](size_t i) {
      const size_t chunk = first + i;
      encoded[i] = ChunkEncoder(options, task).encode(chunk_of(listing, chunk), chunk * kSamplesPerChunk);
    });
    for (auto& blocks : encoded) {
      for (store::RowBlock& block : blocks) writer.append(table, std::move(block));
    }
  }
  writer.finish();
}

}  // namespace onecopy::yolo
