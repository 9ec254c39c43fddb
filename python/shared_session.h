#pragma once

#include <nanobind/nanobind.h>

#include <memory>

#include "base/work_mutex.h"
#include "edgewise/session.h"
#include "gil.h"

namespace edgewise::python {

namespace nb = nanobind;

/// A Session that speaks in Python objects, and that Python threads may share.
class SharedSession {
 public:
  SharedSession(nb::handle model, const nb::kwargs& options);

  nb::dict run(nb::handle inputs);
  /// Lists of (name, dtype, shape), with None for an open dimension.
  nb::list inputs();
  nb::list outputs();
  int threads() const { return state_->session.threads(); }
  nb::str plan_json();
  nb::str profile_json();
  /// Writes the file `path`, or the profile of a folder of results.
  void save_profile(nb::handle path);

 private:
  struct State {
    explicit State(const Model& model) : session(model) {}

    Session session;
    WorkMutex mutex;
    bool is_busy = false;
  };

  /// Calls `body` with the session to itself and without the GIL. No thread may wait for the
  /// mutex while it has the GIL, because the mutex's holder takes the GIL to print notices.
  template <typename Body>
  auto exclusively(const Body& body);
  void recover_from_fork();

  Model model_;
  std::unique_ptr<State> state_;
  /// What save_profile() must spare. Only a session that profiles knows them.
  std::filesystem::path path_;
  std::vector<std::filesystem::path> weights_;
};

}  // namespace edgewise::python
