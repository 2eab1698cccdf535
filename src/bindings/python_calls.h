// These functions let any thread call into Python, also one that Python did not start.
#pragma once

#include <functional>

#include "bindings/bindings.h"

namespace onecopy::bindings {

// Runs `work` with the GIL, which the calling thread may or may not hold. A Python exception leaves as an
// Error with this `fault`, since most callers could not even destroy one. Only a KeyboardInterrupt or the
// like, on one of Python's own threads, stays what it is.
//
// After the program's last exit handler, `work` no longer runs on a native thread. That thread gets an Error,
// but only once Python has stopped its daemon threads, so none of them ever sees it.
void run_with_gil(Fault fault, const std::function<void()>& work);

// Returns a function of one of our modules, which it imports if need be. The caller holds the GIL.
nb::object python_function(const char* module, const char* name);

// Makes a fork, and the exit, wait for the native threads that are in Python. It also binds ExitGuard, which
// makes the exit wait for Python's own threads. Call it once.
void guard_python_calls(nb::module_& module);

}  // namespace onecopy::bindings
