// While Python shuts down, it ends a daemon thread that asks for the GIL by unwinding its stack. That
// would run our destructors without the GIL, or abort the process. Such a thread sleeps instead until the
// process has gone, as it does by itself from Python 3.14 on.
#pragma once

#include <chrono>
#include <thread>

#include "bindings/bindings.h"

namespace onecopy::bindings {

[[noreturn]] inline void sleep_until_exit() {
  while (true) std::this_thread::sleep_for(std::chrono::hours(1));
}

// For a call of the C API that takes the GIL, or that runs Python code, which may drop and retake it.
template <typename Call>
auto or_sleep_until_exit(const Call& call) {
  try {
    return call();
  } catch (...) {  // the C API throws nothing, so this is the unwinding
    sleep_until_exit();
  }
}

template <typename... Arguments>
nb::object call_python(nb::handle function, const Arguments&... arguments) {
  return own(or_sleep_until_exit(
      [&] { return PyObject_CallFunctionObjArgs(function.ptr(), arguments.ptr()..., nullptr); }));
}

// In place of nb::gil_scoped_release.
class WithoutGil {
 public:
  WithoutGil() : thread_(PyEval_SaveThread()) {}
  ~WithoutGil() {
    or_sleep_until_exit([this] { PyEval_RestoreThread(thread_); });
  }
  WithoutGil(const WithoutGil&) = delete;
  WithoutGil& operator=(const WithoutGil&) = delete;

 private:
  PyThreadState* thread_;
};

// In place of nb::gil_scoped_acquire, on a thread that is within a WithoutGil.
class WithGil {
 public:
  explicit WithGil(PyThreadState* thread) {
    or_sleep_until_exit([thread] { PyEval_RestoreThread(thread); });
  }
  ~WithGil() { PyEval_SaveThread(); }
  WithGil(const WithGil&) = delete;
  WithGil& operator=(const WithGil&) = delete;
};

}  // namespace onecopy::bindings
