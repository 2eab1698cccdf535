// The CUDA backend renders batches on one GPU, and gives the CPU's bytes. It checks that it does. If it finds
// a difference, or if a call fails, it stops for good, and every batch from then on is left to the CPU.
#pragma once

#include <deque>
#include <optional>
#include <unordered_set>

#include "render/cuda/decoding.h"
#include "render/cuda/schedule.h"
#include "render/task.h"

namespace onecopy::cuda {

// This is one image of a batch, lowered. The task serves the comparison with the CPU.
struct Lowered {
  pipeline::RenderTask task;
  Program program;
};

// Any thread may call, but only in the process that made it.
class Backend {
 public:
  struct Counts {
    size_t batches;        // that it has rendered
    size_t out_of_memory;  // batches that it has left to the CPU for that reason
    size_t decoded;        // images, by the hardware
    size_t checked;        // images that it has compared with the CPU's
    size_t bytes;          // of the GPU that it holds now, without the batches themselves
  };

  // `allocate` gives memory on the GPU for use on `stream`, and may reuse at once what work there still
  // needs. Without `nvjpeg`, the CPU decodes everything. It throws an Error if it cannot use the GPU.
  Backend(const Libraries& libraries, const std::optional<std::string>& nvjpeg, int index,
          StreamHandle stream, Allocator allocate);
  ~Backend();
  Backend(const Backend&) = delete;
  Backend& operator=(const Backend&) = delete;

  // Each returns nothing while all is well.
  [[nodiscard]] std::string problem() const { return problem_.get(); }
  [[nodiscard]] std::string decoding_problem() const {
    return decoding_ ? decoding_->problem() : std::string();
  }
  [[nodiscard]] Counts counts() const;
  // Says that the trainer has taken a batch, and whether it had to wait for it.
  void note_taken(bool had_to_wait);

  // The rest is for a Client, and for its batches.

  // Tells whether the next batch should be rendered here.
  bool takes_batch();
  [[nodiscard]] std::shared_ptr<ChunkPool> new_chunk_pool() const;
  // Frees the memory that only past batches needed, unless another batch is being submitted.
  void trim() noexcept;
  [[nodiscard]] double decoding_share() const { return decoding_ ? decoding_->share() : 0; }
  // Returns memory for a batch's images, or null if the batch must go to the CPU.
  std::shared_ptr<uint8_t> new_output(size_t size);
  void note_out_of_memory();
  // Decodes those of the images that the GPU does not have yet, if it can. Nobody may be writing to
  // `staging`.
  void decode(const Decoding::Images& images, Staging& staging) noexcept;
  // Queues the images, each `stride` bytes after the one before. Returns the event after which they are
  // complete, or null if the batch must go to the CPU.
  std::shared_ptr<const Event> submit(std::span<const Lowered* const> images, Staging& staging,
                                      uint8_t* output, size_t stride) noexcept;

 private:
  struct InFlight {
    std::shared_ptr<const Event> done;
    std::vector<std::shared_ptr<Chunk>> chunks;
  };

  std::shared_ptr<uint8_t> counted(size_t size);
  void release_finished();
  std::shared_ptr<const Event> queue(const Schedule& schedule, Staging& staging);
  // Runs `work` under the lock, unless the backend has stopped, and deals with its exceptions.
  void attempt(const std::function<void()>& work) noexcept;
  // Returns whether the GPU now has them all.
  bool ensure_decoded(const Decoding::Images& images, Staging& staging);
  std::shared_ptr<const Event> render(std::span<const Lowered* const> images, Staging& staging,
                                      uint8_t* output, size_t stride);
  // These two throw an Error for a difference. The second returns false if the CPU could not make the image.
  void compare(const uint8_t* on_gpu, Bytes expected) const;
  bool check(const Lowered& image, const uint8_t* on_gpu, pipeline::Workspace& workspace);

  HomeProcess home_;
  std::shared_ptr<const Device> device_;
  Allocator allocate_;
  std::unique_ptr<Decoding> decoding_;
  Problem problem_;
  std::atomic<int> batches_to_skip_ = 0;
  std::atomic<size_t> batches_ = 0;
  std::atomic<size_t> out_of_memory_ = 0;
  std::atomic<size_t> checked_ = 0;
  std::shared_ptr<std::atomic<size_t>> bytes_ = std::make_shared<std::atomic<size_t>>(0);

  // One batch at a time is submitted, under this lock. A thread with Python's GIL must not wait for it.
  std::mutex mutex_;
  std::shared_ptr<uint8_t> scratch_;
  size_t scratch_size_ = 0;
  std::deque<InFlight> in_flight_;
  std::vector<std::shared_ptr<Chunk>> being_queued_;  // they stay here if a call fails
  std::unordered_set<uint32_t> checked_forms_;
};

// A client is one loader's use of a backend. It has chunks of its own, which suit its batches and go with it.
struct Client {
  explicit Client(std::shared_ptr<Backend> used)
      : backend(std::move(used)), chunks(backend->new_chunk_pool()) {}
  ~Client() { backend->trim(); }
  Client(const Client&) = delete;
  Client& operator=(const Client&) = delete;

  std::shared_ptr<Backend> backend;
  std::shared_ptr<ChunkPool> chunks;
};

}  // namespace onecopy::cuda
