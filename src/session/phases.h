#pragma once

#include "base/stopwatch.h"
#include "program/program.h"

namespace edgewise {

/// Books consecutive stretches of time under the names of load phases.
class Phases {
 public:
  /// Starts a stretch without booking the one before.
  void start() { stopwatch_.lap(); }

  void book(std::string_view name) {
    auto phase = std::ranges::find(list_, name, &LoadPhase::name);
    if (phase == list_.end()) phase = list_.insert(phase, {std::string(name)});
    phase->ms += stopwatch_.lap();
  }

  const std::vector<LoadPhase>& list() const { return list_; }

 private:
  Stopwatch stopwatch_;
  std::vector<LoadPhase> list_;
};

}  // namespace edgewise
