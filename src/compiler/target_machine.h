#pragma once

#include "compiler/jit.h"
#include "program/measurer.h"

namespace edgewise {

/// The machine whose GPU and NPU a compilation plans for, and on which it tunes. This class is for
/// the one that it runs on, and src/remote derives one for a device.
class TargetMachine {
 public:
  virtual ~TargetMachine() = default;

  /// For messages, such as "this processor".
  virtual std::string mention(std::string_view part) const;
  /// Tells its timings from those of other machines.
  virtual std::string processor_name() const;
  virtual bool runs(const cpu::Isa& isa) const;
  /// Null if it has none. Only measurer() may load programs on it.
  virtual std::unique_ptr<Device> open_device(const Driver& driver, bool is_timed) const;
  virtual std::unique_ptr<Measurer> measurer(const Platform& platform) const;
};

/// As the public compile(). CompileOptions::cpus still defaults to this machine's best.
void compile_for(const TargetMachine& machine, const std::filesystem::path& model,
                 const std::filesystem::path& output, const CompileOptions& options);

}  // namespace edgewise
