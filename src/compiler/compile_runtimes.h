#pragma once

#include "compiler/planning.h"

namespace edgewise {

/// The runtimes beside the CPU that a container is to have plans for. None need be on this machine.
class CompileRuntimes {
 public:
  /// One way in which a session may find them.
  struct Choice {
    std::vector<const Runtime*> runtimes;
    /// Those of them that are here, and can be timed.
    std::vector<const Device*> devices;
  };

  CompileRuntimes(const RuntimeList& list, const CompileOptions& options);

  /// Every choice that a session may be left with, the fullest first.
  const std::vector<Choice>& choices() const { return choices_; }
  bool has_cpu() const { return has_cpu_; }

 private:
  std::vector<std::unique_ptr<Device>> devices_;
  std::vector<std::unique_ptr<Runtime>> runtimes_;
  std::vector<Choice> choices_;
  bool has_cpu_;
};

}  // namespace edgewise
