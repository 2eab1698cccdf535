#include "render/cuda/jpeg_decoder.h"

#include <array>
#include <condition_variable>
#include <exception>
#include <functional>
#include <mutex>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "os/error.h"
#include "os/process.h"
#include "render/cuda/context.h"
#include "render/cuda/nvjpeg_api.h"

namespace onecopy::cuda {

// This holds nvJPEG's objects. One thread makes, uses and destroys it, and is on the GPU all that time.
class Nvjpeg {
 public:
  Nvjpeg(const std::string& library, std::shared_ptr<const Context> context)
      : context_(std::move(context)),
        current_(*context_),
        api_(library),
        interpolates_(version() >= std::pair(12, 1)) {
    void* made = nullptr;
    // By default nvJPEG repeats chroma where libjpeg interpolates it, and takes a file that is cut short.
    const unsigned flags = (interpolates_ ? NvjpegApi::kInterpolate : 0) | NvjpegApi::kStrict;
    const int status = api_.create.call(NvjpegApi::kHardware, nullptr, nullptr, flags, &made);
    unsigned engines = 0;
    unsigned cores_each = 0;
    if (status != NvjpegApi::kWrongGpu) {
      check(api_.create.name, status);
      handle_ = Owned(made, api_.destroy.call);
      call(api_.get_hardware, &engines, &cores_each);
    }
    if (engines == 0) fail(Fault::kSystem, "this GPU has no hardware decoder for JPEGs");

    call(api_.create_state, &made);
    state_ = Owned(made, api_.destroy_state.call);
    call(api_.create_header, &made);
    header_ = Owned(made, api_.destroy_header.call);
    context_->call(context_->api().create_stream, &made, DriverApi::kIndependentStream);
    stream_ = context_->own(made, context_->api().destroy_stream);
    // With any size at all, this makes the decoder keep its memory between batches. It works without that
    // too.
    api_.reserve.call(handle_.get(), state_.get(), int(engines * cores_each), 1, 1, NvjpegApi::k444,
                      NvjpegApi::kInterleavedRgb);
  }

  void decode(std::span<JpegDecoder::File> files) {
    std::vector<JpegDecoder::File*> taken;
    std::vector<const uint8_t*> contents;
    std::vector<size_t> sizes;
    std::vector<NvjpegApi::Image> images;
    for (JpegDecoder::File& file : files) {
      file.is_decoded = false;
      if (!suits(file) || !hardware_takes(file.content)) continue;
      taken.push_back(&file);
      contents.push_back(file.content.data());
      sizes.push_back(file.content.size());
      images.push_back({.planes = {file.pixels}, .strides = {3 * size_t(file.width)}});
    }
    if (taken.empty()) return;

    // This sets the batch's size, and also resets the state after a batch that failed.
    call(api_.begin_batch, state_.get(), int(taken.size()), 1, NvjpegApi::kInterleavedRgb);
    const int status = api_.decode_batch.call(handle_.get(), state_.get(), contents.data(), sizes.data(),
                                              images.data(), stream_.get());
    // A batch that failed may have begun to write too.
    context_->record(stream_.get())->wait();
    if (status == NvjpegApi::kBadJpeg || status == NvjpegApi::kUnsupportedJpeg ||
        status == NvjpegApi::kIncompleteJpeg)
      return;
    check(api_.decode_batch.name, status);
    for (JpegDecoder::File* file : taken) file->is_decoded = true;
  }

 private:
  using Owned = std::unique_ptr<void, std::function<int(void*)>>;

  static void check(const char* function, int status) {
    if (status != 0) fail(Fault::kSystem, function, " failed with status ", status);
  }

  template <typename Signature, typename... Arguments>
  void call(const Symbol<Signature>& function, Arguments... arguments) const {
    check(function.name, function.call(handle_.get(), arguments...));
  }

  [[nodiscard]] std::pair<int, int> version() const {
    std::pair<int, int> version;
    check(api_.get_property.name, api_.get_property.call(NvjpegApi::kMajorVersion, &version.first));
    check(api_.get_property.name, api_.get_property.call(NvjpegApi::kMinorVersion, &version.second));
    return version;
  }

  // Says whether nvJPEG would write the size that there is room for, with libjpeg's pixels.
  [[nodiscard]] bool suits(const JpegDecoder::File& file) const {
    int components = 0;
    int subsampling = 0;
    std::array<int, NvjpegApi::kMostComponents> widths{};
    std::array<int, NvjpegApi::kMostComponents> heights{};
    const int status = api_.get_sizes.call(handle_.get(), file.content.data(), file.content.size(),
                                           &components, &subsampling, widths.data(), heights.data());
    if (status != 0 || widths[0] != file.width || heights[0] != file.height) return false;
    if (components != 3) return components == 1 && subsampling == NvjpegApi::kGrey;
    // Only these have been compared with libjpeg, which does not interpolate chroma that is two samples wide.
    const bool is_halved = subsampling == NvjpegApi::k422 || subsampling == NvjpegApi::k420;
    return subsampling == NvjpegApi::k444 || (is_halved && interpolates_ && widths[1] > 2);
  }

  [[nodiscard]] bool hardware_takes(Bytes content) const {
    int is_declined = 1;
    return api_.parse_header.call(handle_.get(), content.data(), content.size(), header_.get()) == 0 &&
           api_.ask_hardware.call(handle_.get(), header_.get(), &is_declined) == 0 && is_declined == 0;
  }

  std::shared_ptr<const Context> context_;
  Device::Current current_;
  NvjpegApi api_;
  bool interpolates_;
  std::shared_ptr<void> stream_;
  Owned handle_;
  Owned state_;
  Owned header_;
};

class JpegDecoder::Thread {
 public:
  // A task is given the place where the thread keeps nvJPEG.
  using Task = std::function<void(std::unique_ptr<Nvjpeg>&)>;

  Thread() : thread_([this] { serve(); }) {}
  ~Thread() {
    {
      const std::scoped_lock lock(mutex_);
      is_stopping_ = true;
    }
    changed_.notify_all();
    thread_.join();
  }
  Thread(const Thread&) = delete;
  Thread& operator=(const Thread&) = delete;

  [[nodiscard]] bool is_in_this_process() const { return home_.is_current(); }

  // Returns when the thread has run `task`, and throws what that threw.
  void run(const Task& task) {
    std::unique_lock lock(mutex_);
    task_ = &task;
    changed_.notify_all();
    changed_.wait(lock, [this] { return task_ == nullptr; });
    if (failure_) std::rethrow_exception(std::exchange(failure_, nullptr));
  }

 private:
  void serve() {
    std::unique_ptr<Nvjpeg> nvjpeg;
    std::unique_lock lock(mutex_);
    while (true) {
      changed_.wait(lock, [this] { return task_ != nullptr || is_stopping_; });
      if (is_stopping_) return;
      try {
        (*task_)(nvjpeg);
      } catch (...) {
        failure_ = std::current_exception();
      }
      task_ = nullptr;
      changed_.notify_all();
    }
  }

  HomeProcess home_;
  std::mutex mutex_;
  std::condition_variable changed_;
  const Task* task_ = nullptr;
  std::exception_ptr failure_;
  bool is_stopping_ = false;
  std::thread thread_;
};

JpegDecoder::JpegDecoder(const std::string& library, std::shared_ptr<const Device> device)
    : thread_(std::make_unique<Thread>()) {
  thread_->run([&library, gpu = std::move(device)](std::unique_ptr<Nvjpeg>& nvjpeg) {
    nvjpeg = std::make_unique<Nvjpeg>(library, gpu->context());
  });
}

JpegDecoder::~JpegDecoder() {
  // A forked child has no such thread to stop.
  if (!thread_->is_in_this_process()) std::ignore = thread_.release();
}

void JpegDecoder::decode(std::span<File> files) {
  thread_->run([files](std::unique_ptr<Nvjpeg>& nvjpeg) { nvjpeg->decode(files); });
}

}  // namespace onecopy::cuda
