#pragma once

#include "backends/cuda/kernel.h"
#include "backends/gpus/storage.h"

namespace edgewise::cuda {

/// What the GPU does for one step, or for a chain of elementwise steps.
struct Command {
  /// The index of the first in the program.
  size_t first;
  std::span<const Step> steps;
  /// Empty for an upload or a download.
  Launches launches;

  bool uploads() const { return launches.empty() && steps[0].output().space == Space::kDevice; }
  bool downloads() const { return launches.empty() && !uploads(); }
  /// The index of a transfer's operand that is on the device.
  size_t transferred() const { return uploads() ? 1 : 0; }
};

/// For all steps of the runtime, in order. It throws for a step that no kernel takes.
std::vector<Command> commands_of(const Program& program, const Storage& storage);

/// The source of one of the launches of `steps`.
std::string source_of(std::span<const Step> steps, const Launch& launch, const Storage& storage);

}  // namespace edgewise::cuda
