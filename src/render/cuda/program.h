#pragma once

#include <memory>
#include <variant>
#include <vector>

#include "image/image.h"
#include "render/cuda/ops.h"
#include "render/cuda/staging.h"
#include "render/late_image.h"

namespace onecopy::cuda {

// A program is the operations that make one image. It is lowered before anything has an address on the GPU.
// So each of its pointers only holds a buffer's number and an offset, until a Schedule resolves it.
class Program {
 public:
  struct Output {};
  struct InScratch {
    size_t offset;
  };
  using Buffer = std::variant<Output, InScratch, Staged, std::shared_ptr<pipeline::LateImage>>;

  struct Step {
    Op op;
    uint32_t level;  // it needs only steps of lower levels
    uint32_t form;   // steps of one form take the same path through the kernel
  };

  // This is what a step reads and writes. Each may be empty.
  struct Operands {
    image::Surface out;
    image::View in = {};
    image::View other = {};
  };

  // Returns a pointer to the buffer's start.
  uint8_t* add(Buffer buffer);
  uint8_t* add_scratch(size_t size) {
    return add(InScratch{std::exchange(scratch_bytes_, scratch_bytes_ + aligned(size))});
  }
  static uint8_t* output() { return pointer_to(0); }
  // Adds a step over `size`, on the lowest level that comes after every step that it depends on.
  void add(Kind kind, image::Size size, const Operands& operands, const uint8_t* details,
           uint32_t variant = 0);

  [[nodiscard]] const std::vector<Buffer>& buffers() const { return buffers_; }
  [[nodiscard]] const std::vector<Step>& steps() const { return steps_; }
  [[nodiscard]] size_t scratch_bytes() const { return scratch_bytes_; }

  static size_t number_of(const uint8_t* pointer) {
    return (reinterpret_cast<uintptr_t>(pointer) >> kBits) - 1;
  }
  static size_t offset_of(const uint8_t* pointer) {
    return reinterpret_cast<uintptr_t>(pointer) & ((size_t{1} << kBits) - 1);
  }

 private:
  static constexpr int kBits = 40;

  // A step touches these bytes of each of these rows.
  struct Access {
    size_t buffer;
    image::Rect bytes;
    bool writes;
    uint32_t level;
  };

  static uint8_t* pointer_to(size_t number) {
    return reinterpret_cast<uint8_t*>((number + 1) << kBits);  // NOLINT(performance-no-int-to-ptr)
  }

  std::vector<Buffer> buffers_{Output{}};
  std::vector<Step> steps_;
  std::vector<Access> accesses_;
  size_t scratch_bytes_ = 0;
};

}  // namespace onecopy::cuda
