#pragma once

#include "arguments.h"
#include "edgewise/host.h"

namespace edgewise::python {

/// The argument `device` of a function of the package. Read it with the GIL, and open it without.
class DeviceArgument {
 public:
  DeviceArgument() = default;
  explicit DeviceArgument(const nb::dict& arguments);

  bool is_given() const { return !address_.empty(); }
  /// This machine, unless it is given.
  std::unique_ptr<Host> open() const { return open_host(address_, options_); }

 private:
  std::string address_;
  HostOptions options_;
};

}  // namespace edgewise::python
