#pragma once

#include <mutex>

#include "backends/cuda/cache.h"
#include "backends/cuda/driver/compiler.h"
#include "backends/cuda/driver/stream.h"
#include "backends/cuda/kernel.h"

namespace edgewise::cuda {

/// An open NVIDIA GPU, and what its programs share. It throws DeviceFailure.
class Gpu final : public Device {
 public:
  struct Weights {
    Owned memory;
    /// Of their bytes on the host.
    uint64_t checksum;
  };

  explicit Gpu(DeviceOptions options);

  const DeviceInfo& info() const override { return info_; }
  std::unique_ptr<DeviceProgram> load(const Program& program) const override;

  const DeviceOptions& options() const { return options_; }
  const Context& context() const { return context_; }

  // These need the context to be current.

  /// Compiles `source`, unless the cache has it.
  Object function(const std::string& source, const Launch& launch, int shared_bytes) const;
  /// Operand `i` of `step`, which is `bytes`. It also throws OutOfRange.
  std::shared_ptr<const Weights> weights(const Bytes& bytes, const Step& step, size_t i,
                                         bool in_float16, const Stream& stream) const;

  /// Throws unless the program with this fingerprint computes rightly here. If that is not known
  /// yet, `find_fault` says what is wrong, or else nothing.
  void require_proof(uint64_t fingerprint, const std::function<std::string()>& find_fault) const;

 private:
  struct Module {
    Owned module;
    Object function = nullptr;
  };

  DeviceOptions options_;
  Context context_;
  Compiler compiler_;
  Cache cache_;
  DeviceInfo info_;

  mutable std::mutex mutex_;
  mutable std::map<std::string, Module> modules_;  ///< By their keys in the cache.
  /// By their bytes on the host, and whether they are float16. Whoever holds one keeps those bytes
  /// alive, so their address cannot come to mean other weights.
  mutable std::map<std::tuple<const std::byte*, size_t, bool>, std::weak_ptr<const Weights>>
      weights_;
  mutable std::map<uint64_t, std::string> verdicts_;  ///< By fingerprint.
};

}  // namespace edgewise::cuda
