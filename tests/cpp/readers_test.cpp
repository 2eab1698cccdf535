#include <gtest/gtest.h>

#include <atomic>
#include <thread>

#include "engine/engine.h"

namespace onecopy::testing {
namespace {

using namespace std::chrono_literals;

std::atomic<int> living_readers = 0;

struct ReaderMark {
  ReaderMark() { ++living_readers; }
  ~ReaderMark() { --living_readers; }
  ReaderMark(const ReaderMark&) = delete;
  ReaderMark& operator=(const ReaderMark&) = delete;
};

// Its reads take the given time, and its other stages do nothing.
class WaitingJob : public pipeline::Job {
 public:
  explicit WaitingJob(std::chrono::milliseconds delay) : delay_(delay) {}

  Counts open() noexcept override { return {.samples = 32, .items = 32}; }
  size_t read(size_t /*item*/, Buffer /*spare*/) noexcept override {
    thread_local const ReaderMark mark;
    std::this_thread::sleep_for(delay_);
    return 0;
  }
  void plan(size_t /*sample*/, pipeline::Workspace& /*workspace*/) noexcept override {}
  [[nodiscard]] bool is_waiting() const noexcept override { return false; }
  size_t allocate() noexcept override { return 0; }
  void render(size_t /*item*/, pipeline::Workspace& /*workspace*/) noexcept override {}
  void finish() noexcept override {}
  Buffer release_file(size_t /*item*/) noexcept override { return {}; }

 private:
  std::chrono::milliseconds delay_;
};

TEST(EngineReadersTest, ComeWhileTheStorageIsSlowAndGoWhenItIsNot) {
  constexpr int kMostReaders = 8;
  pipeline::Engine engine({.threads = 2, .max_readers = kMostReaders});
  const auto comes_to = [&](int readers, std::chrono::milliseconds delay) {
    for (int round = 0; round < 1000; ++round) {
      for (int i = 0; i < 2; ++i) engine.submit(std::make_unique<WaitingJob>(delay));
      for (int i = 0; i < 2; ++i) {
        if (!engine.wait(60s)) return false;
        engine.take();
      }
      if (living_readers == readers) return true;
    }
    return false;
  };
  for (int turn = 0; turn < 2; ++turn) {
    ASSERT_TRUE(comes_to(kMostReaders, 2ms));
    ASSERT_TRUE(comes_to(1, 0ms));
  }
}

}  // namespace
}  // namespace onecopy::testing
