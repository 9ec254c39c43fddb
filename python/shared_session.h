#pragma once

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <thread>

#include "arguments.h"
#include "arrays.h"
#include "edgewise/host.h"
#include "feeds.h"

namespace edgewise::python {

/// A session, here or on a device, that speaks in Python objects, and that Python threads may
/// share.
class SharedSession {
 public:
  explicit SharedSession(const nb::dict& arguments);

  nb::dict run(nb::handle inputs);
  nb::object preprocess(const nb::dict& arguments) const;
  nb::dict image_settings() const;
  /// Lists of (name, dtype, shape), with None for an open dimension.
  nb::list inputs();
  nb::list outputs();
  int threads() const;
  nb::str plan_json();
  nb::str profile_json();
  /// Writes the file `path`, or the profile of a folder of results.
  void save_profile(nb::handle path);

 private:
  struct State {
    template <typename Body>
    auto visit(const Body& body) {
      return session ? body(*session) : body(*hosted);
    }

    /// It has either this, or the two that follow.
    std::optional<Session> session;
    std::unique_ptr<Host> host;
    std::unique_ptr<HostedSession> hosted;
    std::vector<OutputMemory> results;
    std::timed_mutex mutex;
    std::atomic<std::thread::id> holder;
    /// The threads that hold the mutex or wait for it, and their process. The GIL guards both.
    int users = 0;
    pid_t process = getpid();
  };

  /// Calls `body` with the session to itself and without the GIL. No thread may wait for the
  /// mutex while it has the GIL, because the mutex's holder takes the GIL to print notices.
  template <typename Body>
  auto exclusively(const Body& body);
  void recover_from_fork();
  ImageTarget image_target() const;

  std::optional<Model> model_;
  std::unique_ptr<State> state_ = std::make_unique<State>();
  /// What save_profile() must spare. Only a session that profiles knows them.
  std::filesystem::path path_;
  std::vector<std::filesystem::path> weights_;
};

}  // namespace edgewise::python
