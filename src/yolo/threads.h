#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <functional>
#include <future>
#include <vector>

namespace onecopy::yolo {

struct Threads {
  int count = 1;
  // Called often, on the thread that started the work. It may throw to stop it.
  std::function<void()> poll = [] {};

  // Calls `task` with each number under `tasks`. The calling thread takes part.
  template <typename Task>
  void run(size_t tasks, const Task& task) const {
    std::atomic<size_t> next = 0;
    const auto work = [&](bool polls) {
      try {
        for (size_t number = next++; number < tasks; number = next++) {
          task(number);
          if (polls) poll();
        }
      } catch (...) {
        next = tasks;
        throw;
      }
    };
    std::vector<std::future<void>> helpers;
    for (size_t i = 1; i < std::min<size_t>(count, tasks); ++i) {
      helpers.push_back(std::async(std::launch::async, work, false));
    }
    work(true);
    for (auto& helper : helpers) helper.get();
  }
};

}  // namespace onecopy::yolo
