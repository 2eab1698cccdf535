#include "bindings/python_calls.h"

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <thread>

#include "bindings/gil.h"

namespace onecopy::bindings {
namespace {

// A gate counts the threads that are within some code, and can keep others out of it.
class Gate {
 public:
  // Returns false if Python is exiting.
  bool enter() {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return pauses_ == 0 || is_closed_; });
    if (is_closed_) return false;
    ++inside_;
    return true;
  }

  // Returns false if Python is exiting.
  bool leave() {
    const std::lock_guard lock(mutex_);
    --inside_;
    changed_.notify_all();
    return !is_closed_;
  }

  // These two wait for the threads inside. They need the GIL, and let go of it meanwhile.
  void pause() {
    drain_after([&] { ++pauses_; });
  }
  void close() {
    drain_after([&] { is_closed_ = true; });
  }

  void resume() {
    const std::lock_guard lock(mutex_);
    --pauses_;
    changed_.notify_all();
  }

 private:
  // A thread that takes longer is deep in one huge image, or waits for a lock that the caller holds.
  static constexpr std::chrono::seconds kPatience{5};

  template <typename Change>
  void drain_after(const Change& change) {
    {
      const std::lock_guard lock(mutex_);
      change();
      changed_.notify_all();
      if (inside_ <= 0) return;
    }
    const WithoutGil released;
    std::unique_lock lock(mutex_);
    changed_.wait_for(lock, kPatience, [&] { return inside_ <= 0; });
  }

  std::mutex mutex_;  // never held while waiting for the GIL
  std::condition_variable changed_;
  int inside_ = 0;  // below 0 if a thread that forked from within has left in the child
  int pauses_ = 0;
  bool is_closed_ = false;
};

// The gates are never destroyed: threads may outlive static objects, and a child abandons its parent's.
//
// This one keeps native threads out of Python while it forks or exits. A forked child would inherit whatever
// they hold, such as the lock of a half-imported module, and a thread state cannot be made during the exit.
Gate* gate = new Gate;
// This one is for Python's own threads, within an ExitGuard.
Gate* guarded_gate = new Gate;
thread_local int guard_depth = 0;

// Python aborts if it ends a daemon thread that is within torch or OpenCV. So the exit waits for a thread in
// this context manager, which then sleeps where it enters or leaves it.
struct ExitGuard {
  static void enter() {
    if (guard_depth++ == 0 && !guarded_gate->enter()) stop_this_thread();
  }
  static void leave() {
    if (--guard_depth == 0 && !guarded_gate->leave()) stop_this_thread();
  }
  [[noreturn]] static void stop_this_thread() {
    PyEval_SaveThread();
    sleep_until_exit();
  }
};

// If a native thread failed while the program's daemon threads still run, they would take that for a bad
// sample. They would print it or load the sample themselves, and Python aborts if it ends a thread that is
// doing either. Once Python counts as uninitialised, only the thread that ends it can hold the GIL.
[[noreturn]] void fail_once_daemons_have_stopped() {
  while (Py_IsInitialized() != 0) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  fail(Fault::kSystem, "Python is exiting, and this sample cannot be loaded without it.");
}

// Python drops the arguments of its exit handlers after the last has run, whenever each was registered. So
// every handler can still load samples, or join a thread that does.
void close_gates_after_exit_handlers() {
  const nb::capsule closer(gate, [](void* /*unused*/) noexcept {
    // Python code that is running has only cleared the handlers, as multiprocessing does in a child.
    if (PyEval_GetFrame() != nullptr) return;
    ++guard_depth;          // no guard may stop the thread that ends Python
    guarded_gate->close();  // first, since those threads may wait for native ones
    gate->close();
  });
  nb::module_::import_("atexit").attr("register")(nb::cpp_function([](nb::handle /*closer*/) {}), closer);
}

class GilOnPythonThread {
 public:
  GilOnPythonThread() : before_(or_sleep_until_exit(PyGILState_Ensure)) {}
  ~GilOnPythonThread() { PyGILState_Release(before_); }
  GilOnPythonThread(const GilOnPythonThread&) = delete;
  GilOnPythonThread& operator=(const GilOnPythonThread&) = delete;

 private:
  PyGILState_STATE before_;
};

class GilOnNativeThread {
 public:
  GilOnNativeThread() {
    if (!gate->enter()) fail_once_daemons_have_stopped();
    thread_ = PyThreadState_New(PyInterpreterState_Main());
    or_sleep_until_exit([this] { PyEval_RestoreThread(thread_); });
  }
  ~GilOnNativeThread() {
    or_sleep_until_exit([this] { PyThreadState_Clear(thread_); });
    PyThreadState_DeleteCurrent();
    gate->leave();
  }
  GilOnNativeThread(const GilOnNativeThread&) = delete;
  GilOnNativeThread& operator=(const GilOnNativeThread&) = delete;

 private:
  PyThreadState* thread_;
};

[[noreturn]] void throw_as_error(Fault fault, const nb::python_error& error) {
  const nb::object text = own(or_sleep_until_exit([&] { return PyObject_Str(error.value().ptr()); }));
  const nb::object message = own(PyUnicode_AsEncodedString(text.ptr(), "utf-8", "backslashreplace"));
  fail(fault, to_string(nb::borrow<nb::bytes>(message)));
}

}  // namespace

void run_with_gil(Fault fault, const std::function<void()>& work) {
  const bool is_pythons_thread = PyGILState_GetThisThreadState() != nullptr;
  const auto run = [&] {
    try {
      work();
    } catch (const nb::python_error& error) {
      if (is_pythons_thread && !error.matches(PyExc_Exception)) throw;
      throw_as_error(fault, error);
    }
  };
  if (is_pythons_thread) {
    const GilOnPythonThread held;
    run();
  } else {
    const GilOnNativeThread held;
    run();
  }
}

nb::object python_function(const char* module, const char* name) {
  return own(or_sleep_until_exit([&] { return PyImport_ImportModule(module); })).attr(name);
}

void guard_python_calls(nb::module_& module) {
  using namespace nb::literals;
  const nb::module_ os = nb::module_::import_("os");
  if (nb::hasattr(os, "register_at_fork")) {
    os.attr("register_at_fork")("before"_a = nb::cpp_function([] { gate->pause(); }),
                                "after_in_parent"_a = nb::cpp_function([] { gate->resume(); }),
                                "after_in_child"_a = nb::cpp_function([] {
                                  gate = new Gate;
                                  guarded_gate = new Gate;
                                }));
  }
  close_gates_after_exit_handlers();
  nb::class_<ExitGuard>(module, "ExitGuard")
      .def(nb::init<>())
      .def("__enter__", [](const ExitGuard&) { ExitGuard::enter(); })
      .def("__exit__", [](const ExitGuard&, const nb::args&) { ExitGuard::leave(); });
}

}  // namespace onecopy::bindings
