// Processors beside the CPU, as the executor sees them.
#pragma once

#include "base/perf_profile.h"
#include "edgewise/compile.h"
#include "edgewise/devices.h"
#include "program/program.h"

namespace edgewise {

/// The device failed, and the input is not to blame. Another runtime may still do the work. It is
/// no Error, so that it passes in_context(); a session that cannot fall back makes it a
/// DeviceError.
class DeviceFailure : public std::runtime_error {
 public:
  DeviceFailure(std::string_view runtime, const std::string& message)
      : std::runtime_error(message), runtime_(runtime) {}

  std::string_view runtime() const { return runtime_; }

 private:
  std::string_view runtime_;  ///< A literal.
};

/// For each operand of a step, the start of its buffer. Null if that is on the device.
using HostBuffers = std::vector<std::byte*>;

/// A program's steps for one device, ready to run. One thread uses it at a time.
class DeviceProgram {
 public:
  enum class Outcome : uint8_t {
    kDone,
    /// The results are void, and the cause is mended, so the whole program is to run again.
    kRestart,
  };

  virtual ~DeviceProgram() = default;

  /// Runs the consecutive steps from `first` on, one for each of `buffers`, and waits for them.
  /// `milliseconds` is empty, or receives the time of each. Throws DeviceFailure.
  virtual Outcome run(size_t first, std::span<const HostBuffers> buffers,
                      std::span<double> milliseconds) = 0;
  /// Such as "float16", if the step does not compute in the type of its output.
  virtual std::string_view precision(size_t /*step*/) const { return {}; }
};

/// What a session asks of its devices.
struct DeviceOptions {
  const PerfProfile& perf_profile = find_perf_profile("");
  GpuPrecision gpu_precision = GpuPrecision::kAuto;
  /// Where compiled programs are kept. Empty for nowhere.
  std::filesystem::path cache_folder;
  /// Whether runs will ask for the times of steps.
  bool profile = false;
  /// Never null.
  std::function<void(std::string_view)> notify = [](std::string_view) {};
};

/// An open device. Any number of threads may load programs at once.
class Device {
 public:
  virtual ~Device() = default;

  virtual const DeviceInfo& info() const = 0;
  /// Prepares the steps of `program` whose runtime is info().runtime. The program and the device
  /// outlive the result. Throws DeviceFailure.
  virtual std::unique_ptr<DeviceProgram> load(const Program& program) const = 0;
};

/// Null if none of `devices` serves `runtime`.
inline const Device* find_device(std::span<const Device* const> devices, std::string_view runtime) {
  const auto serves = [&](const Device* device) { return device->info().runtime == runtime; };
  const auto found = std::ranges::find_if(devices, serves);
  return found == devices.end() ? nullptr : *found;
}

/// What sessions know of a runtime. Only the first two members are required.
struct Driver {
  /// As users, steps and DeviceInfo::runtime give it.
  std::string_view name;
  /// Throws, with the reason and the cure, if there is no device.
  std::unique_ptr<Device> (*open)(const DeviceOptions&) = nullptr;
  /// All devices that are here, the one that open() takes first. Null if that is the only one.
  std::vector<DeviceInfo> (*list)() = nullptr;
  std::vector<std::string_view> aliases;
  /// See Target::kernel_set.
  int64_t kernel_set = 0;
  /// The option that names a family of devices to plan for, and its flag, if there is one.
  std::string CompileOptions::*family_option = nullptr;
  std::string_view family_flag;
  /// Whether each device runs the plans of every family, if not as fast as its own.
  bool runs_any_family = false;
  /// Whether a device that is DeviceInfo::emulated is still a way to run like any other.
  bool times_emulators = false;
  /// Whether one plan serves all sizes. Otherwise a model is compiled again for each new size.
  bool runs_open_sizes = false;
};

}  // namespace edgewise
