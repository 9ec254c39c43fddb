#pragma once

#include "compiler/target_machine.h"
#include "remote/link.h"

namespace edgewise::remote {

/// A device, as the compiler sees it.
class RemoteMachine final : public TargetMachine {
 public:
  explicit RemoteMachine(Link& link) : link_(link) {}

  std::string mention(std::string_view part) const override;
  std::string processor_name() const override;
  bool runs(const cpu::Isa& isa) const override;
  std::unique_ptr<Device> open_device(const Driver& driver, bool is_timed) const override;
  std::unique_ptr<Measurer> measurer(const Platform& platform) const override;

 private:
  Link& link_;
};

}  // namespace edgewise::remote
