#pragma once

#include <mutex>

#include "backends/opencl/driver/program_cache.h"
#include "backends/opencl/kernel.h"
#include "program/device.h"

namespace edgewise::opencl {

/// Device memory with room for a vector after its last element.
struct Buffer {
  Handle<cl_mem> memory;
  int64_t bytes = 0;
};

/// An open OpenCL device, and what its programs share.
class Gpu final : public Device {
 public:
  /// Throws DeviceFailure.
  Gpu(Hardware hardware, const DeviceOptions& options)
      : options_(options),
        context_(std::move(hardware), options.perf_profile.gpu),
        shared_{{context_, options.cache_folder}} {}

  const DeviceInfo& info() const override { return context_.hardware().info; }
  std::unique_ptr<DeviceProgram> load(const Program& program) const override;
  /// With other kernels than those of the program's family.
  std::unique_ptr<DeviceProgram> load(const Program& program, const Kernels& kernels) const;

  const DeviceOptions& options() const { return options_; }
  const Context& context() const { return context_; }

  struct Shared {
    ProgramCache programs;
    /// By their bytes on the host, and whether they are float16. Whoever holds one keeps those
    /// bytes alive, so their address cannot come to mean other weights.
    std::map<std::tuple<const std::byte*, size_t, bool>, std::weak_ptr<const Buffer>> weights;
    /// Some drivers offer images, but cannot build a kernel that reads one.
    bool images_build = true;
  };

  /// Calls `use` while no other thread does. Notices follow once it is unlocked.
  void with_shared(const std::function<void(Shared&)>& use) const;

 private:
  DeviceOptions options_;
  Context context_;
  mutable std::mutex mutex_;
  mutable Shared shared_;
};

}  // namespace edgewise::opencl
