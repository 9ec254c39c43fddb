// The runtimes beside the CPU. The build lists them; see CMakeLists.txt in this folder.
#pragma once

#include "program/device.h"

namespace edgewise {

class Runtime;

std::span<const Driver> drivers();
/// By its name or an alias. Throws if there is none.
const Driver& find_driver(std::string_view name);
inline const Driver& driver_of(const Device& device) { return find_driver(device.info().runtime); }

/// Throws a DeviceError with the reason and the cure.
std::unique_ptr<Device> open_device(const Driver& driver, const DeviceOptions& options);
/// What is here, the one that open_device() takes first; or one entry that says why nothing is.
std::vector<DeviceInfo> find_devices(const Driver& driver);

/// Whether its speed means anything.
inline bool is_worth_timing(const Device& device) {
  return !device.info().emulated || driver_of(device).times_emulators;
}

/// Plans for a family of devices; an empty one means the usual one. Throws if it is unknown.
/// `device` is null or an open one of that family. The execute-only library lacks this function.
std::unique_ptr<Runtime> make_runtime(std::string_view name, std::string_view family,
                                      const Device* device);

/// A list of runtimes as users give it, checked and in its shortest form.
struct RuntimeList {
  /// An empty list means the CPU. Throws if a name is unknown.
  explicit RuntimeList(std::span<const std::string> names);

  /// The names that give this list again.
  std::vector<std::string> names() const;

  /// In order of preference.
  std::vector<const Driver*> drivers;
  bool has_cpu = false;
  /// Then it lists every runtime, and measurement is to pick one.
  bool is_auto = false;
};

}  // namespace edgewise
