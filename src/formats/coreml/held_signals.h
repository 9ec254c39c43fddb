#pragma once

namespace edgewise::coreml {

/// While one of these lives, SIGINT, SIGTERM, SIGHUP and SIGQUIT wait instead of ending the
/// process, which they do when the last one dies. Those that the program handles or ignores are
/// left alone. A signal mask would not do, since any other thread could still take the signal.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  ~HeldSignals();

  static bool is_one_waiting();
};

}  // namespace edgewise::coreml
