#pragma once

#include "program/device.h"

namespace edgewise {

/// A list of runtimes as users give it, checked and in its shortest form.
struct RuntimeList {
  /// An empty list means the CPU. Throws if a name is unknown.
  explicit RuntimeList(std::span<const std::string> names);

  /// What it is made from again.
  std::vector<std::string> names() const;

  /// "gpu" and "dsp", in order of preference.
  std::vector<std::string> devices;
  bool has_cpu = false;
  /// Then it lists every runtime, and measurement is to pick one.
  bool is_auto = false;
};

/// Throws an Error with the reason and the cure.
std::unique_ptr<Device> open_device(std::string_view runtime, const DeviceOptions& options);

/// An NPU's emulator is not, but OpenCL on a CPU is a way to run like any other.
bool is_worth_timing(const Device& device);

/// What a plan for this release and this device goes by.
RuntimeTarget target_of(const Device& device);

/// The runtimes that a plan may use.
struct Lineup {
  /// Such as "gpu,cpu".
  std::string to_string() const;

  std::vector<const Device*> devices;
  bool has_cpu = true;
};

}  // namespace edgewise
