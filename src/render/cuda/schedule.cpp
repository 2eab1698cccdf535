#include "render/cuda/schedule.h"

#include <map>
#include <numeric>

namespace onecopy::cuda {
namespace {

// For each chunk, these are the ranges that are needed: the ends by their starts.
using Needs = std::map<std::shared_ptr<Chunk>, std::map<size_t, size_t>>;

void note_need(Needs& needs, const Staged& bytes) {
  auto& ranges = needs[bytes.chunk];
  const size_t end = bytes.offset + bytes.size;
  if (end <= bytes.chunk->uploaded) return;
  // One range stands for all that lies in the part that is written.
  const bool is_written = end <= bytes.chunk->written;
  size_t& known_end = ranges[is_written ? bytes.chunk->uploaded : bytes.offset];
  known_end = std::max(known_end, end);
}

// A chunk of a later batch may still be filling. Then only the images that this batch mixes in go up.
void upload(const Device& device, Chunk& chunk, const std::map<size_t, size_t>& ranges) {
  const auto send = [&](size_t begin, size_t end) {
    device.upload({chunk.host.get() + begin, end - begin}, chunk.twin.get() + begin);
  };
  const size_t written = chunk.written;
  for (const auto& [begin, end] : ranges) {
    if (end > written) {
      send(begin, end);
    } else if (chunk.uploaded < written) {
      send(chunk.uploaded, written);
      chunk.uploaded = written;
    }
  }
}

}  // namespace

void Schedule::add(const Program& program, uint8_t* output) {
  if (wave_scratch_ + program.scratch_bytes() > kMaxScratchBytes) {
    wave_start_ = launch_sizes_.size();
    wave_scratch_ = 0;
  }
  entries_.push_back({&program, output, wave_scratch_, wave_start_});
  wave_scratch_ += program.scratch_bytes();
  most_scratch_ = std::max(most_scratch_, wave_scratch_);
  for (const Program::Step& step : program.steps()) {
    launch_sizes_.resize(std::max(launch_sizes_.size(), wave_start_ + step.level + 1));
    ++launch_sizes_[wave_start_ + step.level];
  }
}

std::vector<Schedule::Launch> Schedule::link(uint8_t* scratch, Op* ops) const {
  std::vector<Launch> launches(launch_sizes_.size());
  for (size_t i = 1; i < launches.size(); ++i)
    launches[i].first = launches[i - 1].first + launch_sizes_[i - 1];
  for (const Entry& entry : entries_) {
    const auto start_of = [&](const Program::Buffer& buffer) {
      if (const auto* staged = std::get_if<Staged>(&buffer))
        return staged->chunk->twin.get() + staged->offset;
      if (const auto* inner = std::get_if<Program::InScratch>(&buffer))
        return scratch + entry.scratch_offset + inner->offset;
      const auto* late = std::get_if<std::shared_ptr<pipeline::LateImage>>(&buffer);
      return late != nullptr ? (*late)->on_device.get() : entry.output;
    };
    const auto resolved = [&](const uint8_t* pointer) -> uint8_t* {
      if (pointer == nullptr) return nullptr;
      return start_of(entry.program->buffers()[Program::number_of(pointer)]) + Program::offset_of(pointer);
    };
    for (const Program::Step& step : entry.program->steps()) {
      Launch& launch = launches[entry.first_launch + step.level];
      Op& op = ops[launch.first + launch.count++] = step.op;
      op.first_block = launch.blocks;
      launch.blocks += tiles_along(op.width) * tiles_along(op.height);
      for (Plane* plane : {&op.out, &op.in, &op.other}) plane->data = resolved(plane->data);
      op.details = resolved(op.details);
    }
  }
  return launches;
}

void Schedule::queue(const Device& device, Staging& staging, const Allocator& allocate, uint8_t* scratch,
                     std::vector<std::shared_ptr<Chunk>>& held) const {
  const Staged table = staging.take(std::reduce(launch_sizes_.begin(), launch_sizes_.end()) * sizeof(Op));
  staging.seal();  // no other batch uploads before the table is written, since the caller has the lock
  Needs needs;
  note_need(needs, table);
  for (const Entry& entry : entries_) {
    for (const Program::Buffer& buffer : entry.program->buffers()) {
      if (const auto* staged = std::get_if<Staged>(&buffer)) note_need(needs, *staged);
    }
  }
  for (const auto& [chunk, ranges] : needs) {
    if (!chunk->twin) chunk->twin = allocate(chunk->size);
    if (!chunk->twin) throw OutOfMemory();
  }
  for (const auto& [chunk, ranges] : needs) held.push_back(chunk);
  const std::vector<Launch> launches = link(scratch, reinterpret_cast<Op*>(table.host()));
  for (const auto& [chunk, ranges] : needs) upload(device, *chunk, ranges);
  const auto* ops = reinterpret_cast<const Op*>(table.chunk->twin.get() + table.offset);
  for (const Launch& launch : launches) device.launch(ops + launch.first, launch.count, launch.blocks);
}

}  // namespace onecopy::cuda
