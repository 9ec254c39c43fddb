#pragma once

#include <vector>

#include "backends/cuda/driver/api.h"

namespace edgewise::cuda {

/// NVRTC, which needs no device. It throws DeviceFailure.
class Compiler {
 public:
  struct Result {
    std::string cubin;
    /// It tells of the kernel's registers and spills.
    std::string log;
  };

  /// See CompilerApi.
  explicit Compiler(int driver_major);

  /// Such as "NVRTC 12.6".
  const std::string& version() const { return version_; }
  /// `capability` is such as 87.
  static std::vector<std::string> options(int capability);
  Result compile(const std::string& source, const std::string& function, int capability) const;

 private:
  CompilerApi api_;
  std::string version_;
};

}  // namespace edgewise::cuda
