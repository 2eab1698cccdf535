#pragma once

#include <chrono>
#include <utility>

namespace onecopy {

class Stopwatch {
 public:
  // The seconds since the last call.
  double lap() {
    const auto before = std::exchange(last_, std::chrono::steady_clock::now());
    return std::chrono::duration<double>(last_ - before).count();
  }

 private:
  std::chrono::steady_clock::time_point last_ = std::chrono::steady_clock::now();
};

}  // namespace onecopy
