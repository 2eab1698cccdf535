#include "engine/engine.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

#include "os/stopwatch.h"

namespace onecopy::pipeline {

class Engine::Shared : public std::enable_shared_from_this<Shared> {
 public:
  Shared(const Capacity& capacity, std::shared_ptr<SlabPool> pool)
      : capacity_(capacity), pool_(std::move(pool)) {}

  void start() {
    const Lock lock(mutex_);
    for (int i = 0; i < capacity_.threads; ++i) start_thread(&Shared::work);
    start_reader();
  }

  void submit(Batch batch) {
    const Lock lock(mutex_);
    jobs_.push_back({std::move(batch)});
    if (jobs_.size() <= capacity_.depth) work_wanted_.notify_all();  // they now wait for its files
    files_wanted_.notify_all();
  }

  std::optional<Batch> next(std::chrono::milliseconds patience) {
    Lock lock(mutex_);
    if (jobs_.empty()) throw std::logic_error("no batch was submitted");
    if (!progress_.wait_for(lock, patience, [&] { return !jobs_.empty() && jobs_.front().is_rendered(); }))
      return std::nullopt;
    Batch batch = std::move(jobs_.front().batch);
    jobs_.pop_front();
    batch.starved_seconds = std::exchange(starved_seconds_, 0);
    work_wanted_.notify_all();
    lock.unlock();
    batch.set_failures_aside();
    return batch;
  }

  void stop() {
    Lock lock(mutex_);
    stopped_ = true;
    work_wanted_.notify_all();
    files_wanted_.notify_all();
    progress_.wait_for(lock, std::chrono::milliseconds(200), [&] { return running_ == 0; });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // From the page cache a photo takes a tenth of this.
  static constexpr double kSlowReadSeconds = 0.0005;
  // A larger buffer is not kept, or a few huge files would leave them all huge.
  static constexpr size_t kMaxSpareBytes = size_t{4} << 20;

  // Each stage's frames that were handed to a thread, and those that are done.
  struct Job {
    Batch batch;
    size_t reading = 0;
    size_t read = 0;
    size_t planning = 0;  // these two count samples
    size_t planned = 0;
    bool has_memory = false;
    size_t rendering = 0;
    size_t rendered = 0;

    [[nodiscard]] size_t size() const { return batch.frames.size(); }
    [[nodiscard]] bool needs_reader() const { return reading < size(); }
    [[nodiscard]] bool lacks_files() const { return read < size(); }
    [[nodiscard]] bool needs_plan() const { return !lacks_files() && planning < batch.sample_count(); }
    [[nodiscard]] bool needs_rendering() const { return has_memory && rendering < size(); }
    [[nodiscard]] bool needs_work() const { return needs_plan() || needs_rendering(); }
    [[nodiscard]] bool is_rendered() const { return has_memory && rendered == size(); }
  };

  Job* first_job(bool (Job::*condition)() const, size_t among) {
    const auto end = jobs_.begin() + ptrdiff_t(std::min(among, jobs_.size()));
    const auto job = std::ranges::find_if(jobs_.begin(), end, condition);
    return job == end ? nullptr : &*job;
  }

  void start_thread(void (Shared::*loop)(Lock&)) {
    std::thread([self = shared_from_this(), loop] {
      Lock lock(self->mutex_);
      (*self.*loop)(lock);
      --self->running_;
      self->progress_.notify_all();
    }).detach();
    ++running_;
  }

  void start_reader() {
    start_thread(&Shared::read_files);
    ++readers_;
  }

  void read_files(Lock& lock) {
    while (!stopped_) {
      Job* job = first_job(&Job::needs_reader, jobs_.size());
      if (job == nullptr) {
        files_wanted_.wait(lock);
        continue;
      }
      Frame& frame = job->batch.frames[job->reading++];
      Buffer spare;
      if (!spare_files_.empty()) {
        spare = std::move(spare_files_.back());
        spare_files_.pop_back();
      }
      lock.unlock();
      frame.read(std::move(spare));
      lock.lock();
      if (++job->read == job->size()) work_wanted_.notify_all();
      // A thread that lost its core looks slow too, so it also takes one that has nothing to do.
      const bool is_behind = starved_threads_ != 0 && first_job(&Job::needs_reader, jobs_.size()) != nullptr;
      if (is_behind && frame.seconds.read > kSlowReadSeconds) add_reader();
    }
  }

  void add_reader() {
    try {
      if (readers_ < capacity_.max_readers) start_reader();
    } catch (const std::system_error&) {
      readers_ = capacity_.max_readers;  // the system has no more threads for us
    }
  }

  void work(Lock& lock) {
    Renderer renderer;
    while (!stopped_) {
      Job* job = first_job(&Job::needs_work, capacity_.depth);
      if (job == nullptr) {
        wait_for_work(lock);
      } else if (job->needs_plan()) {
        plan(*job, renderer, lock);
      } else {
        render(*job, renderer, lock);
      }
    }
  }

  void wait_for_work(Lock& lock) {
    if (first_job(&Job::lacks_files, capacity_.depth) == nullptr) return work_wanted_.wait(lock);
    Stopwatch stopwatch;
    ++starved_threads_;
    work_wanted_.wait(lock);
    --starved_threads_;
    starved_seconds_ += stopwatch.lap();
  }

  void plan(Job& job, Renderer& renderer, Lock& lock) {
    const size_t sample = job.planning++;
    lock.unlock();
    job.batch.plan(sample, renderer);
    lock.lock();
    if (++job.planned < job.batch.sample_count()) return;
    lock.unlock();
    job.batch.allocate(*pool_);
    lock.lock();
    job.has_memory = true;
    work_wanted_.notify_all();
  }

  void render(Job& job, Renderer& renderer, Lock& lock) {
    const size_t index = job.rendering++;
    lock.unlock();
    job.batch.render(index, renderer);
    Buffer file = std::move(job.batch.frames[index].spent_file);
    if (file.size() > kMaxSpareBytes) file = Buffer();
    lock.lock();
    if (file.size() != 0) spare_files_.push_back(std::move(file));
    if (++job.rendered == job.size()) progress_.notify_all();
  }

  const Capacity capacity_;
  const std::shared_ptr<SlabPool> pool_;
  std::mutex mutex_;
  std::condition_variable files_wanted_;  // readers wait here
  std::condition_variable work_wanted_;   // the other threads here
  std::condition_variable progress_;      // and the caller here
  std::deque<Job> jobs_;
  std::vector<Buffer> spare_files_;  // their pages are mapped already
  double starved_seconds_ = 0;
  int starved_threads_ = 0;
  int readers_ = 0;
  int running_ = 0;
  bool stopped_ = false;
};

Engine::Engine(const Capacity& capacity, std::shared_ptr<SlabPool> pool)
    : shared_(
          std::make_unique<std::shared_ptr<Shared>>(std::make_shared<Shared>(capacity, std::move(pool)))) {
  try {
    (*shared_)->start();
  } catch (const std::system_error& error) {
    (*shared_)->stop();
    fail(Fault::kSystem, "cannot start ", capacity.threads, " threads: ", error.what(),
         ". Pass a smaller threads=.");
  }
}

Engine::~Engine() {
  if (home_.is_current()) {
    (*shared_)->stop();
  } else {
    // A fork caught the state in mid-change, and its waiters do not exist here: it must not be destroyed.
    [[maybe_unused]] const auto* abandoned = shared_.release();
  }
}

Engine::Shared& Engine::shared() const {
  if (!home_.is_current()) {
    fail(Fault::kBadInput,
         "this iterator's threads stayed behind in the parent process. After a fork, call "
         "iter() on the pipeline again.");
  }
  return **shared_;
}

void Engine::submit(Batch batch) { shared().submit(std::move(batch)); }

std::optional<Batch> Engine::next(std::chrono::milliseconds patience) { return shared().next(patience); }

}  // namespace onecopy::pipeline
