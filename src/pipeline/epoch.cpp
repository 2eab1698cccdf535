#include "pipeline/epoch.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>

namespace onecopy::pipeline {

class Epoch::Shared {
 public:
  explicit Shared(EpochPlan plan) : plan_(std::move(plan)) {
    while (jobs_.size() < plan_.depth && add_job()) {
    }
  }

  static void start_thread(const std::shared_ptr<Shared>& shared) {
    const std::lock_guard lock(shared->mutex_);
    std::thread([shared] { shared->work(); }).detach();
    ++shared->running_;
  }

  bool is_finished() {
    const std::lock_guard lock(mutex_);
    return jobs_.empty();
  }

  std::optional<Batch> next(std::chrono::milliseconds patience) {
    std::unique_lock lock(mutex_);
    const auto is_ready = [&] { return jobs_.empty() || jobs_.front().drawn == jobs_.front().size(); };
    if (!progress_.wait_for(lock, patience, is_ready) || jobs_.empty()) return std::nullopt;
    Batch batch = std::move(jobs_.front().batch);
    jobs_.pop_front();
    add_job();
    work_.notify_all();
    lock.unlock();
    batch.set_failures_aside();
    return batch;
  }

  void stop() {
    std::unique_lock lock(mutex_);
    stopped_ = true;
    work_.notify_all();
    progress_.wait_for(lock, std::chrono::milliseconds(200), [&] { return running_ == 0; });
  }

 private:
  struct Job {
    Batch batch;
    size_t preparing = 0;  // samples handed to a thread
    size_t prepared = 0;
    size_t drawing = 0;
    size_t drawn = 0;

    [[nodiscard]] size_t size() const { return batch.samples.size(); }
    [[nodiscard]] bool has_task() const {
      return preparing < size() || (prepared == size() && drawing < size());
    }
  };

  bool add_job() {
    const size_t count = std::min(plan_.batch_size, plan_.order.size() - planned_);
    if (count == 0) return false;
    std::vector<Sample>& samples = jobs_.emplace_back().batch.samples;
    samples.resize(count);
    for (Sample& sample : samples) sample.row = plan_.order[planned_++];
    return true;
  }

  void work() {
    Canvas canvas;
    std::unique_lock lock(mutex_);
    while (!stopped_ && !jobs_.empty()) {
      const auto job = std::ranges::find_if(jobs_, &Job::has_task);
      if (job == jobs_.end()) {
        work_.wait(lock);
      } else if (job->preparing < job->size()) {
        prepare(*job, lock);
      } else {
        draw(*job, canvas, lock);
      }
    }
    --running_;
    progress_.notify_all();
  }

  void prepare(Job& job, std::unique_lock<std::mutex>& lock) {
    Sample& sample = job.batch.samples[job.preparing++];
    lock.unlock();
    sample.prepare(plan_.recipe, plan_.epoch);
    lock.lock();
    if (++job.prepared < job.size()) return;
    job.batch.allocate(*plan_.pool);
    work_.notify_all();
  }

  void draw(Job& job, Canvas& canvas, std::unique_lock<std::mutex>& lock) {
    const size_t index = job.drawing++;
    lock.unlock();
    job.batch.samples[index].draw(plan_.recipe, canvas, job.batch.planes(index));
    lock.lock();
    if (++job.drawn == job.size()) progress_.notify_all();
  }

  const EpochPlan plan_;
  std::mutex mutex_;
  std::condition_variable work_;      // threads wait here
  std::condition_variable progress_;  // the caller waits here
  std::deque<Job> jobs_;
  size_t planned_ = 0;
  int running_ = 0;
  bool stopped_ = false;
};

Epoch::Epoch(EpochPlan plan) {
  const int threads = plan.threads;
  const auto shared = std::make_shared<Shared>(std::move(plan));
  shared_ = std::make_unique<std::shared_ptr<Shared>>(shared);
  try {
    for (int i = 0; i < threads; ++i) Shared::start_thread(shared);
  } catch (const std::system_error& error) {
    shared->stop();
    fail(Fault::kSystem, "cannot start ", threads, " threads: ", error.what(), ". Pass a smaller threads=.");
  }
}

Epoch::~Epoch() {
  if (home_.is_current()) {
    (*shared_)->stop();
  } else {
    // A fork caught the state in mid-change, and its waiters do not exist here: it must not be destroyed.
    [[maybe_unused]] const auto* abandoned = shared_.release();
  }
}

bool Epoch::is_finished() const {
  if (!home_.is_current()) {
    fail(Fault::kBadInput,
         "this iterator's threads stayed behind in the parent process. After a fork, call "
         "iter() on the pipeline again.");
  }
  return (*shared_)->is_finished();
}

std::optional<Batch> Epoch::next(std::chrono::milliseconds patience) {
  return is_finished() ? std::nullopt : (*shared_)->next(patience);
}

}  // namespace onecopy::pipeline
