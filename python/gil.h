#pragma once

#include <nanobind/nanobind.h>
#include <unistd.h>

namespace edgewise::python {

/// Lets other Python threads run for as long as it lives.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;

  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      // An exiting interpreter ends a daemon thread by unwinding its stack from here, which would
      // abort the process. Wait for the exit instead, as Python itself does from 3.14 on.
      while (true) pause();
    }
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

}  // namespace edgewise::python
