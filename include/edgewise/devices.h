#pragma once

#include <cstdint>
#include <string>
#include <vector>

#pragma GCC visibility push(default)
namespace edgewise {

/// How the GPU stores and multiplies float32 tensors.
enum class GpuPrecision : uint8_t {
  kAuto,  ///< kFloat16 if the device computes in it, and otherwise kFloat32.
  kFloat32,
  /// With sums in float32. If a value overflows, the session goes over to kFloat32 and runs again.
  kFloat16,
};

/// A processor that was found, or a runtime for which none was.
struct DeviceInfo {
  /// "cpu", "gpu" or "dsp".
  std::string runtime;
  /// Empty if nothing was found.
  std::string name;
  /// What plans for it go by: an instruction set, a family of GPUs or a system on a chip.
  std::string family;
  /// Its driver and its features or, if it is not available, the reason and the cure.
  std::string detail;
  bool available = false;
  /// Whether it only imitates a device, so that its speed means nothing.
  bool emulated = false;
};

/// "cpu", and then the other runtimes of this build, whether they have a device here or not.
std::vector<std::string> runtime_names();

/// Everything that the runtimes find here, each runtime's choice first.
std::vector<DeviceInfo> devices();

}  // namespace edgewise
#pragma GCC visibility pop
