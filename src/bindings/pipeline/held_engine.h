#pragma once

#include <nanobind/stl/optional.h>

#include "bindings/gil.h"
#include "bindings/pipeline/torch_memory.h"
#include "engine/engine.h"
#include "engine/window.h"

namespace onecopy::bindings {

// An engine, with the memory and the images that its batches share.
struct HeldEngine {
  HeldEngine(int threads, int max_readers, size_t read_ahead_bytes, size_t max_quick_file_bytes,
             size_t max_file_bytes, size_t render_ahead_bytes)
      : engine(std::make_unique<pipeline::Engine>(pipeline::Capacity{threads, max_readers, read_ahead_bytes,
                                                                     max_quick_file_bytes, max_file_bytes,
                                                                     render_ahead_bytes})),
        pools(pipeline::make_slab_pools(render_ahead_bytes)) {}
  // A thread may need the GIL to finish its sample.
  ~HeldEngine() {
    const WithoutGil released;
    engine.reset();
    window.reset();
    gpu.reset();
  }
  HeldEngine(const HeldEngine&) = delete;
  HeldEngine& operator=(const HeldEngine&) = delete;

  // With `device`, a batch's blocks are pinned for it.
  [[nodiscard]] pipeline::BatchMemory memory(std::optional<int> device, bool pins_masks) const {
    return pipeline::BatchMemory(pools, device ? pinned_by_torch(*device, pins_masks) : nullptr);
  }
  void submit(std::unique_ptr<pipeline::Job> job, bool continues) {
    engine->submit(std::move(job), continues);
    ++pending;
  }
  pipeline::Engine::Finished take() {
    auto finished = engine->take();
    --pending;
    ++taken;
    return finished;
  }

  std::unique_ptr<pipeline::Engine> engine;
  pipeline::SlabPools pools;
  std::shared_ptr<pipeline::Window> window = std::make_shared<pipeline::Window>();
  std::shared_ptr<const cuda::Client> gpu;  // of the latest batch that was for one
  size_t pending = 0;
  size_t taken = 0;
  bool had_to_wait = false;  // for the oldest batch
};

// The keys come as bytes, which cost a tenth of an array to pass.
inline std::span<const pipeline::Key> keys_in(const nb::bytes& bytes) {
  return {static_cast<const pipeline::Key*>(bytes.data()), bytes.size() / sizeof(pipeline::Key)};
}

}  // namespace onecopy::bindings
