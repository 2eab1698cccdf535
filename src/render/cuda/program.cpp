#include "render/cuda/program.h"

namespace onecopy::cuda {

uint8_t* Program::add(Buffer buffer) {
  buffers_.push_back(std::move(buffer));
  return pointer_to(buffers_.size() - 1);
}

void Program::add(Kind kind, image::Size size, const Operands& operands, const uint8_t* details,
                  uint32_t variant) {
  if (size.pixels() == 0) return;
  const size_t earlier = accesses_.size();
  uint32_t level = 0;
  const auto touch = [&](const image::View& view, bool writes) {
    // No step writes to a source.
    if (view.data == nullptr || std::holds_alternative<Staged>(buffers_[number_of(view.data)])) return;
    const size_t offset = offset_of(view.data);
    const Access access{number_of(view.data),
                        image::Rect::of({int(view.row_bytes()), view.size.height}, int(offset % view.stride),
                                        int(offset / view.stride)),
                        writes, 0};
    for (const Access& other : std::span(accesses_).first(earlier)) {
      if (other.buffer == access.buffer && (writes || other.writes) &&
          !other.bytes.within(access.bytes).is_empty())
        level = std::max(level, other.level + 1);
    }
    accesses_.push_back(access);
  };
  touch(operands.out.view(), true);
  touch(operands.in, false);
  touch(operands.other, false);
  for (Access& access : std::span(accesses_).subspan(earlier)) access.level = level;
  const auto plane = [](const image::View& view) {
    return Plane{const_cast<uint8_t*>(view.data), view.stride};
  };
  steps_.push_back({{0, kind, size.width, size.height, plane(operands.out.view()), plane(operands.in),
                     plane(operands.other), details},
                    level,
                    variant << 8 | uint32_t(kind)});
}

}  // namespace onecopy::cuda
