#include "engine/views.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace onecopy::pipeline {
namespace {

// Up to here a double holds every whole number. PoseTrack's frames have numbers such as 10128340000.
constexpr double kMaxFrame = 0x1p53;

// Returns a negative number for a still image, and nothing if it makes no sense.
std::optional<int64_t> frame_number(const Found& frame) {
  const std::optional<double> number = frame ? NumberReader().number(*frame) : -1;
  if (!number || *number != std::trunc(*number) || *number > kMaxFrame) return std::nullopt;
  return int64_t(std::max(*number, -1.0));
}

// A frame that makes no sense is nobody's reference.
int64_t frame_of(const RecordSource& source, size_t row) {
  return frame_number(members_of(source.image_record(row), "frame_id")[0]).value_or(-1);
}

store::Value video_of(const RecordSource& source, size_t row) {
  return checked_id(members_of(source.image_record(row), "video_id")[0], source.place_of_image(row),
                    "video_id", "Give every frame the id of its video.");
}

using Frames = std::vector<std::pair<int64_t, uint32_t>>;  // each one's number and row

// Returns the frames of a video from frame `first` to frame `last`.
Frames frames_between(const RecordSource& source, std::span<const uint32_t> video, int64_t first,
                      int64_t last) {
  first = std::max<int64_t>(first, 0);
  Frames found;
  // Nearly every file lists all the frames, in order, and then only these need reading.
  const auto end = int64_t(video.size());
  if (!video.empty() && frame_of(source, video.back()) == end - 1) {
    for (int64_t frame = first; frame <= std::min(last, end - 1) && frame_of(source, video[frame]) == frame;
         ++frame) {
      found.emplace_back(frame, video[frame]);
    }
    if (first + int64_t(found.size()) == std::min(last + 1, end)) return found;
    found.clear();
  }
  for (const uint32_t row : video) {
    if (const int64_t frame = frame_of(source, row); frame >= first && frame <= last)
      found.emplace_back(frame, row);
  }
  return found;
}

}  // namespace

bool Views::starts_sample(const RecordSource& source, size_t row) const {
  if (!references) return row % count == 0;
  const auto [frame, is_key] = members_of(source.image_record(row), "frame_id", "is_vid_train_frame");
  const auto number = frame_number(frame);
  if (!number) {
    source.place_of_image(row).refuse("malformed-record", "frame_id", "a whole number up to 2**53", frame,
                                      "Count a video's frames from 0.");
  }
  if (*number >= 0) video_of(source, row);
  return !is_key || is_key->number() != 0.0;
}

std::vector<uint32_t> Views::rows(const RecordSource& source, uint32_t first, Random random) const {
  std::vector<uint32_t> found(count, first);
  if (!references) std::iota(found.begin(), found.end(), first);
  const int64_t key = references ? frame_of(source, first) : -1;
  if (!references || key < 0) return found;

  std::vector<uint32_t> scratch;
  const auto video = images_by_video->find(video_of(source, first), scratch);
  Frames chosen;
  const auto choose = [&](int64_t from, int64_t to, size_t wanted) {
    Frames candidates = frames_between(source, video, from, to);
    if (references->leaves_key_out) std::erase(candidates, std::pair(key, first));
    random.shuffle(candidates);
    candidates.resize(wanted, {key, first});  // the key stands in where there are too few
    chosen.insert(chosen.end(), candidates.begin(), candidates.end());
  };
  if (references->is_bilateral) {
    choose(key - references->before, key, count / 2);
    choose(key, key + references->after, count / 2);
  } else {
    choose(key - references->before, key + references->after, count - 1);
  }
  std::ranges::sort(chosen);
  for (size_t i = 1; i < count; ++i) found[i] = chosen.at(i - 1).second;
  return found;
}

}  // namespace onecopy::pipeline
