#pragma once

#include <atomic>
#include <mutex>
#include <string>

namespace onecopy::cuda {

// This keeps the first reason for which something has stopped. Any thread may call, also one with Python's
// GIL.
class Problem {
 public:
  void set(const std::string& reason) {
    std::call_once(once_, [&] {
      reason_ = reason;
      is_set_ = true;
    });
  }
  [[nodiscard]] bool is_set() const { return is_set_; }
  // Returns the reason, or nothing while all is well.
  [[nodiscard]] std::string get() const { return is_set_ ? reason_ : std::string(); }

 private:
  std::once_flag once_;
  std::string reason_;
  std::atomic<bool> is_set_ = false;
};

}  // namespace onecopy::cuda
