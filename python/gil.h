#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

#include <exception>

#include "edgewise/interrupt.h"

namespace edgewise::python {

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() { take_back(); }

  /// Runs the handlers of pending signals, and gives what one of them raised.
  std::exception_ptr handle_signals() {
    std::exception_ptr raised;
    take_back();
    if (PyErr_CheckSignals() != 0) raised = std::make_exception_ptr(nanobind::python_error());
    thread_ = PyEval_SaveThread();
    return raised;
  }

 private:
  void take_back() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // An exiting interpreter ends a daemon thread by unwinding its stack from here, which would
      // abort the process. Wait for the exit instead, as Python itself does from 3.14 on.
      while (true) pause();
    }
  }

  PyThreadState* thread_ = PyEval_SaveThread();
};

/// Calls `body` without the GIL. What a signal handler raises meanwhile, such as KeyboardInterrupt,
/// stops the body and is raised here.
template <typename Body>
void without_gil(const Body& body) {
  std::exception_ptr raised;
  try {
    ReleasedGil released;
    const Interruptible scope([&] {
      raised = released.handle_signals();
      return raised != nullptr;
    });
    body();
  } catch (const std::exception&) {
    if (!raised) throw;
  }
  if (raised) std::rethrow_exception(raised);
}

}  // namespace edgewise::python
