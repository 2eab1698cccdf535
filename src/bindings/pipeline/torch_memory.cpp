#include "bindings/pipeline/torch_memory.h"

#include "bindings/gil.h"
#include "bindings/python_calls.h"

namespace onecopy::bindings {
namespace {

// The deleter of a block, which owns the tensor that has its memory.
struct OwnedTensor {
  void operator()(uint8_t* /*memory*/) const noexcept {
    try {
      if (home.is_current())
        run_with_gil(Fault::kSystem, [&] { or_sleep_until_exit([&] { Py_DecRef(tensor); }); });
    } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): Python is exiting
    }
  }

  PyObject* tensor = nullptr;
  HomeProcess home;
};

std::shared_ptr<uint8_t> allocated_by(const char* module, size_t size, int device) {
  void* address = nullptr;
  OwnedTensor owner;
  run_with_gil(Fault::kSystem, [&] {
    nb::object tensor = call_python(python_function(module, "allocate"), nb::int_(size), nb::int_(device));
    if (tensor.is_none()) return;
    address = PyLong_AsVoidPtr(call_python(nb::object(tensor.attr("data_ptr"))).ptr());
    owner.tensor = tensor.release().ptr();
  });
  if (owner.tensor == nullptr) return nullptr;
  return {static_cast<uint8_t*>(address), owner};
}

}  // namespace

pipeline::BatchMemory::Pinned pinned_by_torch(int device, bool pins_masks) {
  return [=](pipeline::Content content, size_t size) -> std::shared_ptr<uint8_t> {
    if (content == pipeline::Content::kMasks && !pins_masks) return nullptr;
    return allocated_by("onecopy.vision._engine.pinning", size, device);
  };
}

cuda::Allocator on_gpu_by_torch(int device) {
  return [=](size_t size) { return allocated_by("onecopy.vision._engine.gpu", size, device); };
}

nb::handle tensor_of(const std::shared_ptr<uint8_t>& block) {
  const auto* owner = std::get_deleter<OwnedTensor>(block);
  return owner != nullptr ? owner->tensor : nullptr;
}

}  // namespace onecopy::bindings
