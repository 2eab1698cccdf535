#include "engine/engine.h"

#include <algorithm>
#include <condition_variable>
#include <deque>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

#include "os/error.h"
#include "os/stopwatch.h"
#include "render/workspace.h"

namespace onecopy::pipeline {
namespace {

// From the page cache a photo takes a tenth of this.
constexpr double kSlowReadSeconds = 0.0005;
// After so many reads in a row that were not slow, one reader ends.
constexpr int kReadsToRetire = 64;
// A file that came within this, as from a local disk, costs little to read again.
constexpr double kQuickReadSeconds = 0.001;
constexpr double kQuickSecondsPerByte = 4e-9;
// An item counts for this besides its files, so that tiny files and cached images are bounded too.
constexpr size_t kItemBytes = size_t{16} << 10;
constexpr size_t kBatchesAhead = 2;

}  // namespace

// What the threads share with the engine, and keep alive after it. `mutex_` guards all of it. But for
// is_waiting(), no job is called or destroyed under that lock, since a job may wait for Python's GIL.
class Engine::Shared : public std::enable_shared_from_this<Shared> {
 public:
  explicit Shared(const Capacity& capacity) : capacity_(capacity) {}

  void start() {
    const Lock lock(mutex_);
    for (int i = 0; i < capacity_.threads; ++i) start_thread(&Shared::work);
    start_thread(&Shared::read_files);
  }

  void submit(std::unique_ptr<Job> job, bool continues) {
    auto entry = std::make_shared<Entry>();
    entry->job = std::move(job);
    entry->continues = continues;
    Lock lock(mutex_);
    entries_.push_back(entry);
    unread_.push_back(std::move(entry));
    // Readers that are behind, or that have no room, come to it by themselves.
    if (unread_.size() == 1 && held_bytes_ <= capacity_.read_ahead_bytes) wake_all_through_one(lock);
  }

  bool wait(std::chrono::microseconds patience) {
    Lock lock(mutex_);
    if (entries_.empty()) throw std::logic_error("no batch was submitted");
    if (is_oldest_finished()) return true;
    if (patience.count() == 0) return false;
    if (progress_.wait_for(lock, patience, [&] { return is_oldest_finished(); })) return true;
    replace_stuck_threads();
    return false;
  }

  Finished take() {
    Lock lock(mutex_);
    if (!is_oldest_finished()) throw std::logic_error("no batch is finished");
    Finished finished{std::move(entries_.front()->job), std::exchange(starved_seconds_, 0)};
    entries_.pop_front();
    if (!entries_.empty()) wake_all_through_one(lock);
    return finished;
  }

  void cancel(std::shared_ptr<void> leftovers) {
    Lock lock(mutex_);
    for (auto& entry : entries_) {
      entry->is_cancelled = true;
      discarded_.push_back(std::move(entry));
    }
    discarded_.push_back(std::move(leftovers));
    discarded_.push_back(std::make_shared<std::vector<Buffer>>(std::exchange(spare_files_, {})));
    entries_.clear();
    unread_.clear();
    held_items_ = held_bytes_ = 0;
    starved_seconds_ = 0;
    wake_all_through_one(lock);
  }

  void stop() {
    Lock lock(mutex_);
    stopped_ = true;
    work_wanted_.notify_all();
    files_wanted_.notify_all();
    progress_.wait_for(lock, std::chrono::milliseconds(200), [&] { return threads_.empty(); });
  }

 private:
  using Lock = std::unique_lock<std::mutex>;

  // The calls of one stage of a job.
  struct Stage {
    [[nodiscard]] bool has_more() const { return started < count; }
    [[nodiscard]] bool is_done() const { return ended == count; }

    size_t count = 1;
    size_t started = 0;
    size_t ended = 0;
  };

  // A job, and how far it has come.
  struct Entry {
    [[nodiscard]] bool has_files() const { return open.is_done() && read.is_done(); }

    std::unique_ptr<Job> job;
    bool continues = false;
    bool is_cancelled = false;
    Stage open, read, plan, allocate, render, finish;
    std::vector<size_t> held_bytes;  // for each item, from its read until it is rendered
    size_t allocated_bytes = 0;
  };

  using EntryPtr = std::shared_ptr<Entry>;

  struct Thread;
  using Loop = void (Shared::*)(Thread&, Lock&);

  struct Thread {
    Loop loop;
    EntryPtr entry = nullptr;  // whose job it is calling
    bool is_ending = false;    // after that call
  };

  struct Task {
    EntryPtr entry;  // null if there is no task
    Stage Entry::* stage = nullptr;
    bool waits_for_files = false;  // without a task: some batch would have one, if its files were read
  };

  [[nodiscard]] bool is_oldest_finished() const {
    return !entries_.empty() && entries_.front()->finish.is_done();
  }

  // Each thread that the caller wakes costs it a system call, and a reader might even take its core. So it
  // wakes one worker, which wakes the others.
  void wake_all_through_one(Lock& lock) {
    if (std::exchange(must_wake_all_, true)) return;
    lock.unlock();
    work_wanted_.notify_one();
  }

  void start_thread(Loop loop) {
    const auto thread = threads_.insert(threads_.end(), Thread{loop});
    try {
      std::thread([self = shared_from_this(), thread] {
        Lock lock(self->mutex_);
        (*self.*thread->loop)(*thread, lock);
        self->threads_.erase(thread);
        self->progress_.notify_all();
      }).detach();
    } catch (const std::system_error&) {
      threads_.erase(thread);
      throw;
    }
  }

  bool try_to_start_thread(Loop loop) {
    try {
      start_thread(loop);
      return true;
    } catch (const std::system_error&) {
      return false;
    }
  }

  // A read that hangs in a cancelled job must not hold up the jobs after it.
  void replace_stuck_threads() {
    for (Thread& thread : threads_) {
      if (thread.entry && thread.entry->is_cancelled && !thread.is_ending)
        thread.is_ending = try_to_start_thread(thread.loop);
    }
  }

  // Makes the stage's next call without the lock. Returns false if the job was cancelled meanwhile.
  template <typename Call>
  bool run(Thread& thread, Lock& lock, const EntryPtr& entry, Stage& stage, Call call) {
    const size_t index = stage.started++;
    thread.entry = entry;
    lock.unlock();
    call(*entry->job, index);
    lock.lock();
    thread.entry = nullptr;
    ++stage.ended;
    return !entry->is_cancelled;
  }

  // The last owner of a cancelled job destroys it.
  static void let_go(EntryPtr entry, Lock& lock) {
    if (!entry->is_cancelled) return;
    lock.unlock();
    entry = nullptr;
    lock.lock();
  }

  // Returns whether a reader has work, with the room for reading ahead divided by `divisor`.
  [[nodiscard]] bool may_read(size_t divisor = 1) const {
    if (unread_.empty()) return false;
    const Entry& entry = *unread_.front();
    if (!entry.open.is_done()) return entry.open.has_more();
    // A batch is planned only once all its files are read, so one whole batch must always fit.
    const size_t more_items = 8 * size_t(capacity_.threads) + 2 * size_t(readers_);
    return held_items_ < entry.read.count + more_items / divisor ||
           held_bytes_ < capacity_.read_ahead_bytes / divisor;
  }

  void read_files(Thread& thread, Lock& lock) {
    while (!stopped_ && !thread.is_ending) {
      if (!may_read()) {
        files_wanted_.wait(lock);
        continue;
      }
      EntryPtr entry = unread_.front();
      if (entry->open.is_done()) {
        read(thread, lock, entry);
      } else {
        open(thread, lock, entry);
      }
      let_go(std::move(entry), lock);
    }
  }

  void open(Thread& thread, Lock& lock, const EntryPtr& entry) {
    Job::Counts counts;
    if (!run(thread, lock, entry, entry->open, [&](Job& job, size_t) { counts = job.open(); })) return;
    entry->read.count = entry->render.count = counts.items;
    entry->plan.count = counts.samples;
    entry->held_bytes.assign(counts.items, kItemBytes);
    if (counts.items == 0) unread_.pop_front();
    if (may_read()) files_wanted_.notify_all();
    work_wanted_.notify_all();  // they now wait for its files
  }

  void read(Thread& thread, Lock& lock, const EntryPtr& entry) {
    const size_t item = entry->read.started;
    if (item + 1 == entry->read.count) {
      unread_.pop_front();
      if (!unread_.empty()) files_wanted_.notify_one();  // this read may take long
    }
    ++held_items_;
    held_bytes_ += kItemBytes;
    Buffer spare;
    if (!spare_files_.empty()) {
      spare = std::move(spare_files_.back());
      spare_files_.pop_back();
    }
    size_t bytes = 0;
    size_t released_bytes = 0;
    double seconds = 0;
    const auto call = [&, held = held_bytes_](Job& job, size_t) {
      Stopwatch stopwatch;
      bytes = job.read(item, std::move(spare));
      seconds = stopwatch.lap();
      const bool is_quick = seconds < kQuickReadSeconds + double(bytes) * kQuickSecondsPerByte;
      if (held > (is_quick ? capacity_.max_quick_file_bytes : capacity_.max_file_bytes))
        released_bytes = std::min(bytes, job.release_file(item).size());
    };
    if (!run(thread, lock, entry, entry->read, call)) return;
    entry->held_bytes[item] += bytes - released_bytes;
    held_bytes_ += bytes - released_bytes;
    usual_file_bytes_ += (double(bytes) - usual_file_bytes_) / 32;
    if (entry->read.is_done()) work_wanted_.notify_all();
    if (seconds > kSlowReadSeconds) {
      note_slow_read();
    } else {
      note_prompt_read(thread);
    }
  }

  void note_slow_read() {
    prompt_reads_ = 0;
    // A thread that lost its core looks slow too, so it also takes one that has nothing to do.
    if (starved_threads_ == 0 || unread_.empty() || readers_ >= max_readers_) return;
    if (try_to_start_thread(&Shared::read_files)) {
      ++readers_;
    } else {
      max_readers_ = readers_;
    }
  }

  // Once a cache is warm, the readers that a slow first epoch needed would all wake for each batch.
  void note_prompt_read(Thread& thread) {
    if (readers_ == 1 || ++prompt_reads_ < kReadsToRetire) return;
    prompt_reads_ = 0;
    --readers_;
    thread.is_ending = true;
    files_wanted_.notify_one();  // it may be the only one awake
  }

  [[nodiscard]] static Stage Entry::* next_stage(const Entry& entry) {
    const bool is_allocate_next = entry.plan.is_done() && entry.allocate.has_more();
    if (is_allocate_next && entry.job->is_waiting()) return nullptr;
    for (const auto stage : {&Entry::plan, &Entry::allocate, &Entry::render, &Entry::finish}) {
      if (!(entry.*stage).is_done()) return (entry.*stage).has_more() ? stage : nullptr;
    }
    return nullptr;
  }

  // The oldest job goes first. But the next one is planned while the second half of it is rendered, or all
  // threads would stand still while one of them allocates.
  [[nodiscard]] Task next_task() const {
    Task task;
    size_t batches = 0;
    size_t items = 0;
    size_t bytes = 0;
    bool are_all_allocated = true;
    for (const EntryPtr& entry : entries_) {
      if (batches == 0 || !entry->continues) ++batches;
      const bool is_extra = batches > kBatchesAhead;
      if (is_extra && (items >= 2 * size_t(capacity_.threads) || bytes >= capacity_.render_ahead_bytes))
        break;
      if (!entry->has_files()) task.waits_for_files = true;
      if (!entry->open.is_done()) break;
      const auto stage = entry->has_files() ? next_stage(*entry) : nullptr;
      if (stage == &Entry::render) {
        if (task.entry) break;
        task = {entry, stage};
        if (2 * entry->render.started < entry->render.count) break;
      } else if (stage != nullptr && (stage != &Entry::allocate || !is_extra || are_all_allocated)) {
        return {entry, stage};
      }
      items += entry->render.count;
      bytes += entry->allocated_bytes;
      are_all_allocated = are_all_allocated && entry->allocate.is_done();
    }
    return task;
  }

  void work(Thread& thread, Lock& lock) {
    stop_preempting_others();  // above all the trainer, whose take() wakes this thread
    Workspace workspace;
    while (!stopped_ && !thread.is_ending) {
      if (std::exchange(must_wake_all_, false)) {
        work_wanted_.notify_all();
        if (may_read()) files_wanted_.notify_one();
      }
      if (!discarded_.empty()) {
        destroy_discarded(lock);
      } else if (Task task = next_task(); task.entry) {
        perform(task, thread, lock, workspace);
        let_go(std::move(task.entry), lock);
      } else {
        wait_for_work(lock, task.waits_for_files);
      }
    }
  }

  void destroy_discarded(Lock& lock) {
    auto discarded = std::exchange(discarded_, {});
    lock.unlock();
    discarded.clear();
    lock.lock();
  }

  void wait_for_work(Lock& lock, bool is_starved) {
    if (!is_starved) return work_wanted_.wait(lock);
    Stopwatch stopwatch;
    ++starved_threads_;
    work_wanted_.wait(lock);
    --starved_threads_;
    starved_seconds_ += stopwatch.lap();
  }

  void perform(const Task& task, Thread& thread, Lock& lock, Workspace& workspace) {
    Entry& entry = *task.entry;
    const auto call = [&](auto work) { return run(thread, lock, task.entry, entry.*task.stage, work); };
    if (task.stage == &Entry::plan) {
      call([&](Job& job, size_t sample) { job.plan(sample, workspace); });
    } else if (task.stage == &Entry::allocate) {
      size_t bytes = 0;
      call([&](Job& job, size_t) { bytes = job.allocate(); });
      entry.allocated_bytes = bytes;
      work_wanted_.notify_all();
    } else if (task.stage == &Entry::render) {
      const size_t item = entry.render.started;
      Buffer file;
      // A large buffer is not kept, or a few large files would leave them all large. Nor is one that was
      // not counted, as of a file that is read again.
      const double most = entry.held_bytes[item] == kItemBytes ? 0 : 1.5 * usual_file_bytes_;
      const auto render = [&](Job& job, size_t) {
        job.render(item, workspace);
        file = job.release_file(item);
        if (double(file.size()) > most) file = Buffer();
      };
      if (call(render)) count_released(entry.held_bytes[item], std::move(file));
    } else {
      call([](Job& job, size_t) { job.finish(); });
      progress_.notify_all();
    }
  }

  void count_released(size_t bytes, Buffer file) {
    --held_items_;
    held_bytes_ -= bytes;
    if (file.size() != 0) spare_files_.push_back(std::move(file));
    // Readers sleep until half of their room is free, so that each wakes for many files.
    if (may_read(2)) files_wanted_.notify_all();
  }

  const Capacity capacity_;
  std::mutex mutex_;
  std::condition_variable files_wanted_;  // readers wait here
  std::condition_variable work_wanted_;   // the other threads wait here
  std::condition_variable progress_;      // the caller waits here
  std::list<Thread> threads_;
  std::deque<EntryPtr> entries_;
  std::deque<EntryPtr> unread_;  // the last of `entries_`, which have items that no reader has started
  std::vector<std::shared_ptr<void>> discarded_;
  std::vector<Buffer> spare_files_;  // their pages are mapped already
  size_t held_items_ = 0;            // from the start of their read until they are rendered
  size_t held_bytes_ = 0;
  double usual_file_bytes_ = 0;  // a moving average
  double starved_seconds_ = 0;
  int starved_threads_ = 0;
  int readers_ = 1;
  int max_readers_ = capacity_.max_readers;  // or as many as the system would start
  int prompt_reads_ = 0;                     // since a slow one, or since a reader ended
  bool must_wake_all_ = false;
  bool stopped_ = false;
};

Engine::Engine(const Capacity& capacity)
    : shared_(std::make_unique<std::shared_ptr<Shared>>(std::make_shared<Shared>(capacity))) {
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
         "this iterator's threads stayed behind in the parent process. After a fork, call iter() again.");
  }
  return **shared_;
}

void Engine::submit(std::unique_ptr<Job> job, bool continues) { shared().submit(std::move(job), continues); }

bool Engine::wait(std::chrono::microseconds patience) { return shared().wait(patience); }

Engine::Finished Engine::take() { return shared().take(); }

void Engine::cancel(std::shared_ptr<void> leftovers) { shared().cancel(std::move(leftovers)); }

}  // namespace onecopy::pipeline
