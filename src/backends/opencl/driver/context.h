#pragma once

#include "backends/opencl/driver/hardware.h"
#include "base/perf_profile.h"

namespace edgewise::opencl {

/// An OpenCL context on one device. Everything here throws DeviceFailure.
class Context {
 public:
  /// The hint goes to whichever extensions for clock speed and priority the device has.
  Context(Hardware hardware, PerfProfile::Hint hint);

  const Hardware& hardware() const { return hardware_; }
  const Api& api() const { return hardware_.api; }
  cl_context get() const { return context_.get(); }

  /// It runs its commands in order.
  Handle<cl_command_queue> make_queue(bool profiles) const;
  Handle<cl_mem> make_buffer(int64_t bytes) const;
  /// A view of a buffer of float32 or float16. Null if the device cannot make one.
  Handle<cl_mem> make_image(cl_mem buffer, int64_t elements, bool float16) const;

 private:
  Hardware hardware_;
  PerfProfile::Hint hint_;
  Handle<cl_context> context_;
};

}  // namespace edgewise::opencl
