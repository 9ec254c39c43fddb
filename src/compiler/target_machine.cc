#include "compiler/target_machine.h"

#include "backends/registry.h"
#include "exec/local_measurer.h"

namespace edgewise {

std::string TargetMachine::mention(std::string_view part) const {
  return fmt::format("this {}", part);
}

std::string TargetMachine::processor_name() const { return cpu::processor_name(); }

bool TargetMachine::runs(const cpu::Isa& isa) const { return isa.micro != nullptr; }

std::unique_ptr<Device> TargetMachine::open_device(const Driver& driver, bool is_timed) const {
  try {
    return edgewise::open_device(driver, {.cache_folder = cache_folder(), .profile = is_timed});
  } catch (const DeviceError&) {
    return nullptr;  // Compiling needs no device.
  }
}

std::unique_ptr<Measurer> TargetMachine::measurer(const Platform& platform) const {
  return std::make_unique<LocalMeasurer>(runs(*platform.isa) ? platform.cpu : nullptr,
                                         platform.devices);
}

}  // namespace edgewise
