// Figures that other tools took on a Qualcomm device: the profiling CSV of ONNX Runtime's QNN
// provider, and the table of ExecuTorch's inspector.
#pragma once

#include <optional>

#include "edgewise/profile.h"

namespace edgewise {

/// Percentiles over the inferences.
struct Spread {
  double p10 = 0;
  double p50 = 0;
  double p90 = 0;
};

/// Adds `part` to `total`, if there is one yet.
inline Spread operator+(const std::optional<Spread>& total, const Spread& part) {
  return total ? Spread{total->p10 + part.p10, total->p50 + part.p50, total->p90 + part.p90} : part;
}

struct DeviceEvent {
  std::string name;
  Spread amount;
};

/// Cycles and wall time are kept apart: neither file gives the clock that would convert them.
struct DeviceProfile {
  /// "qnn-csv" or "executorch-inspector".
  std::string_view format;
  /// One inference, as the host timed it and in the accelerator's cycles. There is at least one.
  std::optional<Spread> wall_ms;
  std::optional<Spread> cycles;
  /// In cycles, in the file's order. Names may repeat.
  std::vector<DeviceEvent> operators;
  /// In milliseconds: the timers of an inference, and of loading. They nest, so they have no sum.
  std::vector<DeviceEvent> timers;
  std::vector<DeviceEvent> loading;
  /// How many inferences there were. Empty for several, if the file does not say.
  std::optional<size_t> samples;
  /// Whether it seems to be from Qualcomm's emulator, whose figures say nothing about a chip.
  bool emulated = false;
  /// What a reader of the figures must know, such as that there is one sample.
  std::vector<std::string> warnings;
};

/// Errors name the line.
DeviceProfile parse_device_profile(std::string_view file);
/// Errors are InputErrors, and name the file too.
DeviceProfile read_device_profile(const std::filesystem::path& path);

}  // namespace edgewise
